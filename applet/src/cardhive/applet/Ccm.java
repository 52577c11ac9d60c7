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
    /** Offsets in scratch. */
    private static final short TAG = 0;
    private static final short STREAM = Size.TAG;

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
        authenticate(length, TAG);
        applyKeystream(length);
        Bytes.copy(scratch, TAG, frame, (short) (Frame.PAYLOAD + length), Size.TAG);
    }

    /** Decrypts {@code length} bytes of payload, and says whether the tag after them is right. */
    boolean open(byte direction, short length) {
        frame[Frame.DIRECTION] = direction;
        Bytes.copy(frame, (short) (Frame.PAYLOAD + length), scratch, TAG, Size.TAG);
        applyKeystream(length);
        authenticate(length, STREAM);
        return Bytes.difference(scratch, TAG, scratch, STREAM, Size.TAG) == 0;
    }

    private void authenticate(short length, short macAt) {
        short padded = Bytes.wholeBlocks(length);
        Bytes.zero(frame, (short) (Frame.PAYLOAD + length), (short) (padded - length));
        frame[Frame.FLAGS] = MAC_FLAGS;
        Util.setShort(frame, Frame.PAYLOAD_LENGTH, length);
        Util.setShort(frame, Frame.DATA_LENGTH, (short) (Frame.PAYLOAD - Frame.PROTOCOL));
        mac.sign(frame, (short) 0, (short) (Frame.PAYLOAD + padded), scratch, macAt);
    }

    /** Block 0 masks the tag and the rest the payload. A short message takes one engine call. */
    private void applyKeystream(short length) {
        frame[Frame.FLAGS] = COUNTER_FLAGS;
        short counter = 0;
        short at = Frame.PAYLOAD;
        short left = (short) (Size.TAG + length);
        while (left > 0) {
            short from = STREAM;
            short taken = Ram.SCRATCH_SIZE - STREAM;
            if (left < taken) {
                taken = left;
            }
            left -= taken;
            short end = writeKeystream(counter, taken);
            if (counter == 0) {
                Bytes.xor(scratch, from, scratch, TAG, Size.TAG);
                from += Size.TAG;
                taken -= Size.TAG;
            }
            Bytes.xor(scratch, from, frame, at, taken);
            at += taken;
            counter = end;
        }
    }

    private short writeKeystream(short counter, short length) {
        short at = STREAM;
        for (short end = (short) (STREAM + length); at < end; counter++) {
            at = Bytes.copy(frame, (short) 0, scratch, at, Frame.PAYLOAD_LENGTH);
            at = Util.setShort(scratch, at, counter);
        }
        ecb.doFinal(scratch, STREAM, (short) (at - STREAM), scratch, STREAM);
        return counter;
    }
}
