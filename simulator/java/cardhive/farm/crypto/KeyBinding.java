package cardhive.farm.crypto;

import java.util.List;
import javacard.security.CryptoException;
import javacard.security.Key;

/**
 * The key that an engine was initialised with. jCardSim's engines copy the key and work on whatever
 * becomes of it. On a card that is undefined, so here it is an error.
 */
final class KeyBinding {
    private CardKey key;
    private List<byte[]> valueAtInit;

    /** Runs the engine's {@code init}. If that fails, the engine is left uninitialised. */
    void bind(Key candidate, Runnable init) {
        release();
        if (!(candidate instanceof CardKey cardKey)) {
            throw new CryptoException(CryptoException.ILLEGAL_VALUE);
        }
        if (!cardKey.isInitialized()) {
            CryptoException.throwIt(CryptoException.UNINITIALIZED_KEY);
        }
        try {
            init.run();
        } catch (ClassCastException | IllegalArgumentException wrongKeyOrIv) {
            CryptoException.throwIt(CryptoException.ILLEGAL_VALUE);
        }
        key = cardKey;
        valueAtInit = cardKey.parts().snapshot();
    }

    CardKey keyOrNull() {
        return key;
    }

    CardKey require() {
        if (key == null) {
            CryptoException.throwIt(CryptoException.INVALID_INIT);
        }
        if (!key.isInitialized()) {
            CryptoException.throwIt(CryptoException.UNINITIALIZED_KEY);
        }
        if (!valueAtInit.equals(key.parts().snapshot())) {
            CryptoException.throwIt(CryptoException.INVALID_INIT);
        }
        return key;
    }

    void release() {
        key = null;
        valueAtInit = null;
    }
}
