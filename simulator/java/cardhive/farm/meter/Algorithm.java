package cardhive.farm.meter;

import cardhive.farm.crypto.CardKey;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;
import javacard.security.KeyAgreement;
import javacard.security.MessageDigest;
import javacard.security.Signature;
import javacardx.crypto.Cipher;

/**
 * An algorithm that takes a key, as the rows name it.
 *
 * @param name where {@code *} stands for the kind of RSA key
 * @param digest the hash of a public-key signature, or null
 */
record Algorithm(String name, List<KeyKind> keys, String digest) {
    private static final List<KeyKind> AES = List.of(KeyKind.AES);
    private static final List<KeyKind> EC = List.of(KeyKind.EC_FP);
    private static final List<KeyKind> RSA =
            List.of(KeyKind.RSA_CRT, KeyKind.RSA_PRIVATE, KeyKind.RSA_PUBLIC);

    static final Map<Byte, String> DIGESTS = Map.of(
            MessageDigest.ALG_SHA, "SHA-1",
            MessageDigest.ALG_SHA_224, "SHA-224",
            MessageDigest.ALG_SHA_256, "SHA-256",
            MessageDigest.ALG_SHA_384, "SHA-384",
            MessageDigest.ALG_SHA_512, "SHA-512");

    static final Map<Byte, Algorithm> CIPHERS = Map.of(
            Cipher.ALG_AES_BLOCK_128_CBC_NOPAD, new Algorithm("AES_CBC", AES, null),
            Cipher.ALG_AES_BLOCK_128_ECB_NOPAD, new Algorithm("AES_ECB", AES, null),
            Cipher.ALG_AES_CTR, new Algorithm("AES_CTR", AES, null),
            Cipher.ALG_RSA_NOPAD, new Algorithm("*_NOPAD", RSA, null),
            Cipher.ALG_RSA_PKCS1, new Algorithm("*_PKCS1", RSA, null),
            Cipher.ALG_RSA_PKCS1_OAEP, new Algorithm("*_PKCS1_OAEP", RSA, null));

    static final Map<Byte, Algorithm> SIGNATURES = Map.of(
            Signature.ALG_AES_MAC_128_NOPAD, new Algorithm("AES_MAC", AES, null),
            Signature.ALG_AES_CMAC_128, new Algorithm("AES_CMAC", AES, null),
            Signature.ALG_ECDSA_SHA, new Algorithm("ECDSA_SHA1", EC, "SHA-1"),
            Signature.ALG_ECDSA_SHA_256, new Algorithm("ECDSA_SHA256", EC, "SHA-256"),
            Signature.ALG_ECDSA_SHA_384, new Algorithm("ECDSA_SHA384", EC, "SHA-384"),
            Signature.ALG_ECDSA_SHA_512, new Algorithm("ECDSA_SHA512", EC, "SHA-512"),
            Signature.ALG_RSA_SHA_PKCS1, new Algorithm("*_SHA1_PKCS1", RSA, "SHA-1"),
            Signature.ALG_RSA_SHA_256_PKCS1, new Algorithm("*_SHA256_PKCS1", RSA, "SHA-256"),
            Signature.ALG_RSA_SHA_256_PKCS1_PSS,
            new Algorithm("*_SHA256_PKCS1_PSS", RSA, "SHA-256"));

    private static final Algorithm ECDH = new Algorithm("EC_SVDP_DH_PLAIN", EC, null);
    static final Map<Byte, Algorithm> AGREEMENTS = Map.of(
            KeyAgreement.ALG_EC_SVDP_DH_PLAIN, ECDH,
            KeyAgreement.ALG_EC_SVDP_DH_PLAIN_XY, ECDH);

    boolean symmetric() {
        return keys == AES;
    }

    Algorithm decrypting() {
        return symmetric() ? new Algorithm(name + "_DECRYPT", keys, digest) : this;
    }

    /** Such as {@code RSA_CRT_NOPAD/2048}. Empty if the algorithm cannot take this key. */
    Optional<String> variant(Object candidate) {
        if (!(candidate instanceof CardKey key) || !keys.contains(KeyKind.of(key))) {
            return Optional.empty();
        }
        KeyKind kind = KeyKind.atWork(key);
        return Optional.of(nameFor(kind) + "/" + kind.pricedBits(key));
    }

    Stream<String> variants() {
        return keys.stream().flatMap(kind -> kind.sized(nameFor(kind)));
    }

    private String nameFor(KeyKind kind) {
        return name.replace("*", kind.name());
    }
}
