package cardhive.applet;

import javacard.framework.Util;
import javacard.security.AESKey;
import javacard.security.Signature;
import javacardx.crypto.Cipher;

/**
 * AES-CCM (RFC 3610) with a 13-byte nonce, a 16-byte tag and 46 bytes of associated data, in place
 * in {@link Ram#frame}. It is built from ECB and CBC-MAC, whose engines need no init per message.
 */
final class Ccm {
    private static final byte MAC_FLAGS = 0x79;
    private static final byte COUNTER_FLAGS = 0x01;
    private static final byte DATA_LENGTH = Frame.PAYLOAD - Frame.PROTOCOL;
    /** The payload's keystream fills the rest of scratch. */
    private static final short STREAM = Tag.MASK + Size.BLOCK;
    private static final short STREAM_SIZE = Ram.SCRATCH_SIZE - STREAM;

    private final Cipher ecb = Cipher.getInstance(Cipher.ALG_AES_BLOCK_128_ECB_NOPAD, false);
    private final Signature mac = Signature.getInstance(Signature.ALG_AES_MAC_128_NOPAD, false);
    private final byte[] frame;
    private final byte[] scratch;

    Ccm(Ram ram) {
        frame = ram.frame;
        scratch = ram.scratch;
    }

    void use(AESKey key) {
        ecb.init(key, Cipher.MODE_ENCRYPT);
        mac.init(key, Signature.MODE_SIGN);
    }

    /** Encrypts {@code length} bytes of payload, and appends the tag. */
    void seal(byte direction, short length) {
        frame[Frame.DIRECTION] = direction;
        authenticate(length);
        applyKeystream(length);
        Tag.mask(scratch);
        Util.arrayCopyNonAtomic(scratch, Tag.MAC,
                frame, (short) (Frame.PAYLOAD + length), Size.TAG);
    }

    /** Decrypts {@code length} bytes of payload, and says whether the tag after them is right. */
    boolean open(byte direction, short length) {
        frame[Frame.DIRECTION] = direction;
        Util.arrayCopyNonAtomic(frame, (short) (Frame.PAYLOAD + length),
                scratch, Tag.GIVEN, Size.TAG);
        applyKeystream(length);
        authenticate(length);
        return Tag.matches(scratch);
    }

    private void authenticate(short length) {
        short end = (short) (Frame.PAYLOAD + length);
        end = Util.arrayFillNonAtomic(frame, end, (short) (-length & Size.BLOCK - 1), (byte) 0);
        frame[Frame.FLAGS] = MAC_FLAGS;
        frame[Frame.PAYLOAD_LENGTH] = (byte) (length >> 8);
        frame[Frame.PAYLOAD_LENGTH + 1] = (byte) length;
        frame[Frame.DATA_LENGTH] = 0;
        frame[Frame.DATA_LENGTH + 1] = DATA_LENGTH;
        mac.sign(frame, (short) 0, end, scratch, Tag.MAC);
    }

    /** The frame's first block serves as the counter block. */
    private void applyKeystream(short length) {
        frame[Frame.FLAGS] = COUNTER_FLAGS;
        frame[Frame.PAYLOAD_LENGTH] = 0;
        if (length > Size.BLOCK) {
            applyLongKeystream(length);
            return;
        }
        frame[Frame.PAYLOAD_LENGTH + 1] = 0;
        Util.arrayCopyNonAtomic(frame, (short) 0, scratch, Tag.MASK, Size.BLOCK);
        Util.arrayCopyNonAtomic(frame, (short) 0, scratch, STREAM, Size.BLOCK);
        scratch[STREAM + Size.BLOCK - 1] = 1;
        ecb.doFinal(scratch, Tag.MASK, (short) (2 * Size.BLOCK), scratch, Tag.MASK);
        Bytes.xor(scratch, STREAM, frame, Frame.PAYLOAD, length);
    }

    /** Each engine call fills as much of scratch as it needs. */
    private void applyLongKeystream(short length) {
        byte counter = 0;
        short first = Tag.MASK;
        short at = Frame.PAYLOAD;
        do {
            short taken = length < STREAM_SIZE ? length : STREAM_SIZE;
            short end = first;
            do {
                frame[Frame.PAYLOAD_LENGTH + 1] = counter;
                counter++;
                end = Util.arrayCopyNonAtomic(frame, (short) 0, scratch, end, Size.BLOCK);
            } while (end < (short) (STREAM + taken));
            ecb.doFinal(scratch, first, (short) (end - first), scratch, first);
            at = Bytes.xor(scratch, STREAM, frame, at, taken);
            first = STREAM;
            length -= taken;
        } while (length > 0);
    }
}
