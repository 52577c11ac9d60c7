package cardhive.farm.crypto;

import java.io.ByteArrayOutputStream;
import java.math.BigInteger;
import javacard.security.CryptoException;
import javacard.security.Key;
import javacardx.crypto.Cipher;

/** {@code ALG_RSA_NOPAD} as on a card: a full block in and a full block out, in either mode. */
final class RawRsa extends Cipher {
    private final ByteArrayOutputStream input = new ByteArrayOutputStream();
    private RsaKey key;

    @Override public byte getAlgorithm() { return ALG_RSA_NOPAD; }
    @Override public byte getCipherAlgorithm() { return CIPHER_RSA; }
    @Override public byte getPaddingAlgorithm() { return PAD_NOPAD; }

    @Override
    public void init(Key newKey, byte mode) {
        key = (RsaKey) newKey;
        input.reset();
    }

    @Override
    public void init(Key newKey, byte mode, byte[] iv, short at, short length) {
        CryptoException.throwIt(CryptoException.ILLEGAL_VALUE);
    }

    @Override
    public short update(byte[] in, short from, short length, byte[] out, short to) {
        if (input.size() + length > key.sizeInBytes()) {
            input.reset();
            CryptoException.throwIt(CryptoException.ILLEGAL_USE);
        }
        input.write(in, from, length);
        return 0;
    }

    @Override
    public short doFinal(byte[] in, short from, short length, byte[] out, short to) {
        update(in, from, length, out, to);
        byte[] block = input.toByteArray();
        input.reset();
        BigInteger base = new BigInteger(1, block);
        if (block.length != key.sizeInBytes() || base.compareTo(key.modulus()) >= 0) {
            CryptoException.throwIt(CryptoException.ILLEGAL_USE);
        }
        byte[] result = Numbers.toBytes(key.exponentiate(base), block.length);
        System.arraycopy(result, 0, out, to, result.length);
        return (short) result.length;
    }
}
