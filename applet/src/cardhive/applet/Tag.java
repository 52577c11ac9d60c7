package cardhive.applet;

/**
 * The last step of sealing, on two blocks at the start of scratch: the CBC-MAC, and the keystream's
 * first block. A loop would cost a verification 2 ms.
 */
final class Tag {
    static final short MAC = 0;
    static final short MASK = Size.TAG;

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
}
