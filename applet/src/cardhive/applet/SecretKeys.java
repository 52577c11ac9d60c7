package cardhive.applet;

import javacard.framework.UserException;
import javacard.framework.Util;
import javacard.security.MessageDigest;
import javacardx.crypto.Cipher;

/** HMAC and AES key wrap, with the key in the blob buffer. Each returns its result's length. */
final class SecretKeys {
    private static final short AT = Requests.RESULT;
    private static final short HALF = Size.BLOCK / 2;
    private static final short MIN_WRAPPED_KEY = 16;
    private static final short MAX_WRAPPED_KEY = 128;
    private static final byte ROUNDS = 6;
    private static final byte WRAP_IV = (byte) 0xA6;

    private final Ram ram;
    private final Hashes hashes;
    private final Sealer sealer;
    private final byte[] io;
    private final byte[] scratch;

    SecretKeys(Ram ram, Hashes hashes, Sealer sealer) {
        this.ram = ram;
        this.hashes = hashes;
        this.sealer = sealer;
        io = ram.io;
        scratch = ram.scratch;
    }

    /** The payload is a hash's code and the message. */
    short mac(short length) throws UserException {
        byte hash = io[Frame.PAYLOAD];
        Require.orRefuse(length > 0 && Hashes.isSha2(hash), Outcome.INVALID);
        MessageDigest digest = hashes.get(hash);
        short block = Hashes.blockSize(hash);
        Bytes.zero(scratch, (short) 0, block);
        Bytes.copy(ram.blob, KeyType.SECRET, scratch, (short) 0, KeyType.HMAC_KEY_SIZE);
        Bytes.xorEach(scratch, (short) 0, block, Hmac.IPAD);
        digest.update(scratch, (short) 0, block);
        length = digest.doFinal(io, AT, (short) (length - 1), ram.frame, (short) 0);
        Bytes.xorEach(scratch, (short) 0, block, (byte) (Hmac.IPAD ^ Hmac.OPAD));
        digest.update(scratch, (short) 0, block);
        return digest.doFinal(ram.frame, (short) 0, length, io, AT);
    }

    /** RFC 3394. */
    short wrap(short length) throws UserException {
        requireKeySize(length);
        Bytes.copy(io, Frame.PAYLOAD, io, (short) (AT + HALF), length);
        Util.arrayFillNonAtomic(scratch, (short) 0, HALF, WRAP_IV);
        shuffle((short) (AT + HALF), length, Cipher.MODE_ENCRYPT);
        Bytes.copy(scratch, (short) 0, io, AT, HALF);
        return (short) (HALF + length);
    }

    /** The result is a byte that is 1 or 0, and then the key or zeros. */
    short unwrap(short length) throws UserException {
        length -= HALF;
        requireKeySize(length);
        Bytes.copy(io, Frame.PAYLOAD, scratch, (short) 0, HALF);
        Bytes.copy(io, (short) (Frame.PAYLOAD + HALF), io, (short) (AT + 1), length);
        shuffle((short) (AT + 1), length, Cipher.MODE_DECRYPT);
        Util.arrayFillNonAtomic(scratch, HALF, HALF, WRAP_IV);
        byte wrong = Bytes.difference(scratch, (short) 0, scratch, HALF, HALF);
        return Requests.verdict(io, wrong, length);
    }

    private static void requireKeySize(short length) throws UserException {
        Require.orRefuse(length >= MIN_WRAPPED_KEY && length <= MAX_WRAPPED_KEY
                && (short) (length % HALF) == 0, Outcome.INVALID);
    }

    /** Runs the steps over the key in io, forwards or back. The check value starts scratch. */
    private void shuffle(short key, short length, byte mode) {
        byte halves = (byte) (length / HALF);
        byte steps = (byte) (ROUNDS * halves);
        ram.oneTimeKey.setKey(ram.blob, KeyType.SECRET);
        try {
            Cipher aes = sealer.lend(ram.oneTimeKey, mode);
            boolean forwards = mode == Cipher.MODE_ENCRYPT;
            for (byte i = 1; i <= steps; i++) {
                byte step = forwards ? i : (byte) (steps + 1 - i);
                short at = (short) (key + HALF * (byte) ((byte) (step - 1) % halves));
                Util.arrayCopyNonAtomic(io, at, scratch, HALF, HALF);
                scratch[HALF - 1] ^= forwards ? 0 : step;
                aes.doFinal(scratch, (short) 0, Size.BLOCK, scratch, (short) 0);
                scratch[HALF - 1] ^= forwards ? step : 0;
                Util.arrayCopyNonAtomic(scratch, HALF, io, at, HALF);
            }
        } finally {
            ram.oneTimeKey.clearKey();
            sealer.reclaim(mode);
        }
    }
}
