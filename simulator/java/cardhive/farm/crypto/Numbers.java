package cardhive.farm.crypto;

import java.math.BigInteger;

final class Numbers {
    private Numbers() { }

    /** Unsigned, big-endian and left-padded. */
    static byte[] toBytes(BigInteger number, int width) {
        byte[] signed = number.toByteArray();
        int length = Math.min(signed.length, width);
        byte[] padded = new byte[width];
        System.arraycopy(signed, signed.length - length, padded, width - length, length);
        return padded;
    }
}
