package cardhive.farm.crypto;

import cardhive.farm.memory.Memory;
import javacard.framework.JCSystem;
import javacard.security.CryptoException;
import javacard.security.InitializedMessageDigest;
import javacard.security.KeyAgreement;
import javacard.security.MessageDigest;
import javacard.security.RandomData;
import javacard.security.Signature;
import javacardx.crypto.Cipher;

/** The algorithms that a virtual card offers. Like the J3R180, it has no HMAC and no GCM. */
public final class Engines {
    private final Memory memory;

    public Engines(Memory memory) {
        this.memory = memory;
    }

    public Cipher cipher(byte algorithm) {
        int ramBytes = switch (algorithm) {
            case Cipher.ALG_AES_BLOCK_128_CBC_NOPAD -> RamCost.AES_CBC;
            case Cipher.ALG_AES_BLOCK_128_ECB_NOPAD, Cipher.ALG_AES_CTR -> RamCost.OTHER_AES_CIPHER;
            case Cipher.ALG_RSA_NOPAD, Cipher.ALG_RSA_PKCS1, Cipher.ALG_RSA_PKCS1_OAEP ->
                    RamCost.PUBLIC_KEY_ENGINE;
            default -> throw noSuchAlgorithm();
        };
        Cipher inner = algorithm == Cipher.ALG_RSA_NOPAD
                ? new RawRsa()
                : Cipher.getInstance(algorithm, false);
        return charged(new CardCipher(memory, inner), ramBytes);
    }

    public Signature signature(byte algorithm) {
        int ramBytes = switch (algorithm) {
            case Signature.ALG_AES_MAC_128_NOPAD, Signature.ALG_AES_CMAC_128 -> RamCost.AES_MAC;
            case Signature.ALG_ECDSA_SHA, Signature.ALG_ECDSA_SHA_256,
                    Signature.ALG_ECDSA_SHA_384, Signature.ALG_ECDSA_SHA_512,
                    Signature.ALG_RSA_SHA_PKCS1, Signature.ALG_RSA_SHA_256_PKCS1,
                    Signature.ALG_RSA_SHA_256_PKCS1_PSS -> RamCost.PUBLIC_KEY_ENGINE;
            default -> throw noSuchAlgorithm();
        };
        return charged(new CardSignature(memory, algorithm), ramBytes);
    }

    public InitializedMessageDigest digest(byte algorithm) {
        int ramBytes = switch (algorithm) {
            case MessageDigest.ALG_SHA -> RamCost.SHA_1;
            case MessageDigest.ALG_SHA_224, MessageDigest.ALG_SHA_256 -> RamCost.SHA_256;
            case MessageDigest.ALG_SHA_384, MessageDigest.ALG_SHA_512 -> RamCost.SHA_512;
            default -> throw noSuchAlgorithm();
        };
        return charged(new CardDigest(memory, algorithm), ramBytes);
    }

    public KeyAgreement keyAgreement(byte algorithm) {
        if (algorithm != KeyAgreement.ALG_EC_SVDP_DH_PLAIN
                && algorithm != KeyAgreement.ALG_EC_SVDP_DH_PLAIN_XY) {
            throw noSuchAlgorithm();
        }
        return charged(new CardEcdh(memory, algorithm), RamCost.PUBLIC_KEY_ENGINE);
    }

    @SuppressWarnings("deprecation") // ALG_PSEUDO_RANDOM is the first of a range.
    public RandomData random(byte algorithm) {
        if (algorithm < RandomData.ALG_PSEUDO_RANDOM || algorithm > RandomData.ALG_KEYGENERATION) {
            throw noSuchAlgorithm();
        }
        return charged(new CardRandom(memory, algorithm), RamCost.RANDOM);
    }

    static CryptoException noSuchAlgorithm() {
        return new CryptoException(CryptoException.NO_SUCH_ALGORITHM);
    }

    private <T extends Engine> T charged(T engine, int ramBytes) {
        memory.persistent().requireInstalling("make an engine");
        memory.ram().allocate(ramBytes, JCSystem.CLEAR_ON_RESET, engine::powerOff);
        return engine;
    }
}
