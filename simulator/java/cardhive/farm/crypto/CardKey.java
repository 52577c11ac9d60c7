package cardhive.farm.crypto;

import com.licel.jcardsim.bouncycastle.crypto.CipherParameters;
import com.licel.jcardsim.bouncycastle.crypto.KeyGenerationParameters;
import com.licel.jcardsim.crypto.KeyWithParameters;
import java.security.SecureRandom;
import javacard.security.Key;

/** A key whose value lies in the card's memory, and which jCardSim's engines can read. */
public interface CardKey extends Key, KeyWithParameters {
    KeyParts parts();

    @Override
    default boolean isInitialized() {
        return parts().allSet();
    }

    @Override
    default void clearKey() {
        parts().clear();
    }

    // Only jCardSim's KeyPair calls these two, and CardKeyPair takes its place.

    @Override
    default KeyGenerationParameters getKeyGenerationParameters(SecureRandom random) {
        throw new UnsupportedOperationException();
    }

    @Override
    default void setParameters(CipherParameters parameters) {
        throw new UnsupportedOperationException();
    }
}
