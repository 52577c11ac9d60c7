package cardhive.farm.hooks;

import cardhive.farm.card.CardRuntime;
import cardhive.farm.crypto.Engines;
import cardhive.farm.crypto.Keys;
import javacard.security.CryptoException;
import javacard.security.InitializedMessageDigest;
import javacard.security.Key;
import javacard.security.KeyAgreement;
import javacard.security.KeyBuilder;
import javacard.security.MessageDigest;
import javacard.security.RandomData;
import javacard.security.Signature;
import javacardx.crypto.Cipher;

/** The factories of keys and engines. */
public final class CryptoCalls {
    private CryptoCalls() { }

    @Replaces(KeyBuilder.class)
    public interface KeyBuilderCalls {
        static Key buildKey(byte type, short bits, boolean encrypted) {
            CardRuntime card = CardRuntime.current();
            requireOffered("rsa" + bits);
            return new Keys(card.memory(), card.model().transientRsa()).build(type, bits);
        }
    }

    @Replaces(Cipher.class)
    public interface CipherCalls {
        static Cipher getInstance(byte algorithm, boolean shared) {
            if (algorithm == Cipher.ALG_AES_CTR) {
                requireOffered("aes_ctr");
            }
            return engines().cipher(algorithm);
        }
    }

    @Replaces(Signature.class)
    public interface SignatureCalls {
        static Signature getInstance(byte algorithm, boolean shared) {
            return engines().signature(algorithm);
        }
    }

    @Replaces(MessageDigest.class)
    public interface DigestCalls {
        static MessageDigest getInstance(byte algorithm, boolean shared) {
            return engines().digest(algorithm);
        }

        static InitializedMessageDigest getInitializedMessageDigestInstance(
                byte algorithm, boolean shared) {
            return engines().digest(algorithm);
        }
    }

    @Replaces(KeyAgreement.class)
    public interface KeyAgreementCalls {
        static KeyAgreement getInstance(byte algorithm, boolean shared) {
            if (algorithm == KeyAgreement.ALG_EC_SVDP_DH_PLAIN_XY) {
                requireOffered("ecdh_xy");
            }
            return engines().keyAgreement(algorithm);
        }
    }

    @Replaces(RandomData.class)
    public interface RandomCalls {
        static RandomData getInstance(byte algorithm) {
            return engines().random(algorithm);
        }
    }

    private static void requireOffered(String feature) {
        if (CardRuntime.current().model().lacks().contains(feature)) {
            CryptoException.throwIt(CryptoException.NO_SUCH_ALGORITHM);
        }
    }

    private static Engines engines() {
        return new Engines(CardRuntime.current().memory());
    }
}
