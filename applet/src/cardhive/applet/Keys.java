package cardhive.applet;

import javacard.framework.UserException;
import javacard.framework.Util;

/** The requests on RSA keys. */
final class Keys {
    private static final short SCHEME = Frame.PAYLOAD;
    private static final short HASH = SCHEME + 1;
    private static final short DIGEST = HASH + 1;

    /** DigestInfo for the SHA-2 family (RFC 8017, 9.2). Three bytes depend on the hash. */
    private static final byte[] DIGEST_INFO = {
        0x30, 0x00, 0x30, 0x0D, 0x06, 0x09, 0x60, (byte) 0x86, 0x48, 0x01, 0x65, 0x03, 0x04, 0x02,
        0x00, 0x05, 0x00, 0x04, 0x00
    };
    private static final short INFO_SIZE = 19;
    private static final short INFO_TOTAL_LENGTH = 1;
    private static final short INFO_HASH = 14;
    private static final short INFO_DIGEST_LENGTH = 18;

    private final Ram ram;
    private final Creation creation;
    private final KeySlot key;
    private final Sealer sealer;
    private final Answers answers;

    Keys(Ram ram, Creation creation, KeySlot key, Sealer sealer, Answers answers) {
        this.ram = ram;
        this.creation = creation;
        this.key = key;
        this.sealer = sealer;
        this.answers = answers;
    }

    /** Answers with the head. The controller then reads the parts while the key is warm. */
    void generate(Slot slot, short length) throws UserException {
        byte[] frame = ram.frame;
        Require.orRefuse(length == Creation.END - Frame.PAYLOAD
                && frame[Creation.TYPE] == ObjectType.RSA2048
                && frame[Creation.TERMS] == Usage.SIGN
                && Bytes.isZero(frame, (short) (Creation.TERMS + 1), (short) (Blob.TERMS_SIZE - 1)),
                Outcome.INVALID);
        creation.start(slot, (byte) 0);
        key.generate();
        key.writeModulus(frame, (short) (Requests.RESULT + Size.INSTANCE));
        answers.created(slot, ram.blob, KeySlot.MODULUS_SIZE);
        answers.appendBlob(ram.blob, sealer.sealObject(Size.BLOCK));
    }

    void publish(Slot slot) {
        key.writeModulus(ram.frame, Requests.RESULT);
        answers.reply(slot, Effect.NONE, Outcome.OK, KeySlot.MODULUS_SIZE);
    }

    /** The card pads the digest itself, so a signing key cannot be made to decrypt. */
    void sign(Slot slot, short length) throws UserException {
        byte[] frame = ram.frame;
        Require.orRefuse(ram.blob[Blob.TERMS] == Usage.SIGN, Outcome.WRONG_USAGE);
        byte hash = frame[HASH];
        short digestLength = (short) (length - (DIGEST - Frame.PAYLOAD));
        // The codes of SHA-256, SHA-384 and SHA-512 are their lengths in blocks.
        Require.orRefuse(frame[SCHEME] == Scheme.PKCS1 && hash >= Hash.SHA256 && hash <= Hash.SHA512
                && digestLength == (short) (hash * Size.BLOCK), Outcome.INVALID);
        padPkcs1(hash, digestLength);
        key.apply(frame, Requests.RESULT, ram.io, answers.end());
        answers.reply(slot, Effect.NONE, Outcome.OK, KeySlot.MODULUS_SIZE);
    }

    private void padPkcs1(byte hash, short digestLength) {
        byte[] frame = ram.frame;
        short digest = (short) (Requests.RESULT + KeySlot.MODULUS_SIZE - digestLength);
        short info = (short) (digest - INFO_SIZE);
        Bytes.copy(frame, DIGEST, frame, digest, digestLength);
        Bytes.copy(DIGEST_INFO, (short) 0, frame, info, INFO_SIZE);
        frame[(short) (info + INFO_TOTAL_LENGTH)] = (byte) (INFO_SIZE - 2 + digestLength);
        frame[(short) (info + INFO_HASH)] = (byte) (hash - Hash.SHA256 + 1);
        frame[(short) (info + INFO_DIGEST_LENGTH)] = (byte) digestLength;
        Util.arrayFillNonAtomic(frame, Requests.RESULT, (short) (info - Requests.RESULT),
                (byte) 0xFF);
        Util.setShort(frame, Requests.RESULT, (short) 0x0001);
        frame[(short) (info - 1)] = 0;
    }
}
