package cardhive.applet;

/** The field of AES, in which Shamir's scheme works byte by byte. */
final class Gf256 {
    private static final short REDUCTION = 0x1B;

    private Gf256() {}

    /** The time depends on the factor alone, so the other number may be a secret. */
    static byte times(byte secret, byte factor) {
        byte product = 0;
        for (short bits = (short) (factor & 0xFF); bits != 0; bits >>= 1) {
            if ((short) (bits & 1) != 0) {
                product ^= secret;
            }
            secret = (byte) (secret << 1 ^ secret >> 7 & REDUCTION);
        }
        return product;
    }

    /** For a public number that is not zero. */
    static byte inverse(byte number) {
        byte inverse = 1;
        while (times(number, inverse) != 1) {
            inverse++;
        }
        return inverse;
    }
}
