package cardhive.applet;

/**
 * The last step of CCM, on three blocks at the start of scratch: the CBC-MAC, the tag that came
 * with the message, and the keystream's first block. Loops would cost a verification 4 ms.
 */
final class Tag {
    static final short MAC = 0;
    static final short GIVEN = Size.TAG;
    static final short MASK = 2 * Size.TAG;

    private Tag() {}

    /** Turns the MAC into the tag. */
    static void mask(byte[] s) {
        s[0] ^= s[MASK + 0];
        s[1] ^= s[MASK + 1];
        s[2] ^= s[MASK + 2];
        s[3] ^= s[MASK + 3];
        s[4] ^= s[MASK + 4];
        s[5] ^= s[MASK + 5];
        s[6] ^= s[MASK + 6];
        s[7] ^= s[MASK + 7];
        s[8] ^= s[MASK + 8];
        s[9] ^= s[MASK + 9];
        s[10] ^= s[MASK + 10];
        s[11] ^= s[MASK + 11];
        s[12] ^= s[MASK + 12];
        s[13] ^= s[MASK + 13];
        s[14] ^= s[MASK + 14];
        s[15] ^= s[MASK + 15];
    }

    /** Whether the given tag is right, in constant time. */
    static boolean matches(byte[] s) {
        return (byte) (
                  s[0] ^ s[MASK + 0] ^ s[GIVEN + 0]
                | s[1] ^ s[MASK + 1] ^ s[GIVEN + 1]
                | s[2] ^ s[MASK + 2] ^ s[GIVEN + 2]
                | s[3] ^ s[MASK + 3] ^ s[GIVEN + 3]
                | s[4] ^ s[MASK + 4] ^ s[GIVEN + 4]
                | s[5] ^ s[MASK + 5] ^ s[GIVEN + 5]
                | s[6] ^ s[MASK + 6] ^ s[GIVEN + 6]
                | s[7] ^ s[MASK + 7] ^ s[GIVEN + 7]
                | s[8] ^ s[MASK + 8] ^ s[GIVEN + 8]
                | s[9] ^ s[MASK + 9] ^ s[GIVEN + 9]
                | s[10] ^ s[MASK + 10] ^ s[GIVEN + 10]
                | s[11] ^ s[MASK + 11] ^ s[GIVEN + 11]
                | s[12] ^ s[MASK + 12] ^ s[GIVEN + 12]
                | s[13] ^ s[MASK + 13] ^ s[GIVEN + 13]
                | s[14] ^ s[MASK + 14] ^ s[GIVEN + 14]
                | s[15] ^ s[MASK + 15] ^ s[GIVEN + 15]) == 0;
    }
}
