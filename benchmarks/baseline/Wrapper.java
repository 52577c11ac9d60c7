package baseline;

import javacard.framework.ISO7816;
import javacard.framework.ISOException;
import javacard.framework.Util;
import javacard.security.AESKey;
import javacard.security.KeyBuilder;
import javacard.security.Signature;
import javacardx.crypto.Cipher;

/** A pair of keys and their engines. A blob is AES-CBC, then 8 bytes of CBC-MAC over that. */
final class Wrapper {
    static final short KEY = 16;
    static final short TAG = 8;

    private final AESKey cipherKey;
    private final AESKey macKey;
    private final Cipher decryptor = Cipher.getInstance(Cipher.ALG_AES_BLOCK_128_CBC_NOPAD, false);
    private final Cipher encryptor = Cipher.getInstance(Cipher.ALG_AES_BLOCK_128_CBC_NOPAD, false);
    private final Signature checker = Signature.getInstance(Signature.ALG_AES_MAC_128_NOPAD, false);
    private final Signature signer = Signature.getInstance(Signature.ALG_AES_MAC_128_NOPAD, false);

    Wrapper(byte keyType) {
        cipherKey = (AESKey) KeyBuilder.buildKey(keyType, KeyBuilder.LENGTH_AES_128, false);
        macKey = (AESKey) KeyBuilder.buildKey(keyType, KeyBuilder.LENGTH_AES_128, false);
    }

    void setKeys(byte[] keys, short at) {
        cipherKey.setKey(keys, at);
        macKey.setKey(keys, (short) (at + KEY));
    }

    boolean hasKeys() {
        return macKey.isInitialized();
    }

    void prepareToUnwrap() {
        decryptor.init(cipherKey, Cipher.MODE_DECRYPT);
        checker.init(macKey, Signature.MODE_SIGN);
    }

    void prepareToWrap() {
        encryptor.init(cipherKey, Cipher.MODE_ENCRYPT);
        signer.init(macKey, Signature.MODE_SIGN);
    }

    /** In place. The MAC goes to {@code spare}, in the same buffer. */
    void unwrap(byte[] buffer, short at, short length, short spare) {
        checker.sign(buffer, at, length, buffer, spare);
        if (Util.arrayCompare(buffer, spare, buffer, (short) (at + length), TAG) != 0) {
            ISOException.throwIt(ISO7816.SW_SECURITY_STATUS_NOT_SATISFIED);
        }
        decryptor.doFinal(buffer, at, length, buffer, at);
    }

    /** The unused half of the MAC overwrites the 8 bytes after the blob. */
    void wrap(byte[] buffer, short at, short length, short to) {
        encryptor.doFinal(buffer, at, length, buffer, to);
        signer.sign(buffer, to, length, buffer, (short) (to + length));
    }
}
