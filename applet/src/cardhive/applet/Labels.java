package cardhive.applet;

import javacard.security.MessageDigest;
import javacard.security.Signature;

/** SHA-256 under a purpose label, and the keys derived with it. */
final class Labels {
    private static final byte[] NAME = {
        'c', 'a', 'r', 'd', 'h', 'i', 'v', 'e', Frame.PROTOCOL_VERSION
    };
    private static final byte[] FIRST_ROUND = {0, 0, 0, 1};
    private static final short LABEL_AT = Ram.SCRATCH_SIZE - Size.BLOCK;
    private static final short LABEL_SIZE = 10;

    final MessageDigest sha256 = MessageDigest.getInstance(MessageDigest.ALG_SHA_256, false);
    private final byte[] scratch;

    Labels(Ram ram) {
        scratch = ram.scratch;
    }

    /** Starts a hash, which the caller feeds and finishes. */
    MessageDigest hash(byte purpose) {
        sha256.reset();
        return label(purpose);
    }

    /** Starts the ANSI X9.63 KDF on the 32-byte secret at the start of scratch. */
    MessageDigest derive(byte purpose) {
        sha256.reset();
        sha256.update(scratch, (short) 0, Size.HASH);
        sha256.update(FIRST_ROUND, (short) 0, (short) FIRST_ROUND.length);
        return label(purpose);
    }

    void startStatement(Signature signature, byte purpose) {
        writeLabel(purpose);
        signature.update(scratch, LABEL_AT, LABEL_SIZE);
    }

    private MessageDigest label(byte purpose) {
        writeLabel(purpose);
        sha256.update(scratch, LABEL_AT, LABEL_SIZE);
        return sha256;
    }

    private void writeLabel(byte purpose) {
        scratch[Bytes.copy(NAME, (short) 0, scratch, LABEL_AT, (short) NAME.length)] = purpose;
    }
}
