package cardhive.applet;

import javacard.security.MessageDigest;

/** The digests, by their codes. */
final class Hashes {
    private static final short SHA1_SIZE = 20;

    private final MessageDigest sha1 = MessageDigest.getInstance(MessageDigest.ALG_SHA, false);
    private final MessageDigest sha256;
    private final MessageDigest sha384 =
            MessageDigest.getInstance(MessageDigest.ALG_SHA_384, false);
    private final MessageDigest sha512 =
            MessageDigest.getInstance(MessageDigest.ALG_SHA_512, false);

    Hashes(Labels labels) {
        sha256 = labels.sha256;
    }

    static boolean isSha2(byte hash) {
        return hash >= Hash.SHA256 && hash <= Hash.SHA512;
    }

    /** SHA-2's codes are its lengths in blocks. */
    static short size(byte hash) {
        return hash == Hash.SHA1 ? SHA1_SIZE : (short) (hash * Size.BLOCK);
    }

    static short blockSize(byte hash) {
        return hash > Hash.SHA256 ? (short) 128 : (short) 64;
    }

    MessageDigest get(byte hash) {
        if (hash == Hash.SHA1) {
            return sha1;
        }
        return hash == Hash.SHA256 ? sha256 : hash == Hash.SHA384 ? sha384 : sha512;
    }

    void reset() {
        sha1.reset();
        sha256.reset();
        sha384.reset();
        sha512.reset();
    }
}
