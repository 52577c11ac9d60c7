package cardhive.farm.meter;

import cardhive.farm.crypto.CardKey;
import java.util.List;
import java.util.stream.Stream;
import javacard.security.AESKey;
import javacard.security.ECKey;
import javacard.security.RSAPrivateCrtKey;
import javacard.security.RSAPrivateKey;
import javacard.security.RSAPublicKey;

/** The kinds of key that prices tell apart, under the names that the rows give them. */
enum KeyKind {
    AES(AESKey.class, 128, 256),
    EC_FP(ECKey.class, 256, 384, 521),
    RSA_CRT(RSAPrivateCrtKey.class, 1024, 2048, 3072, 4096),
    RSA_PRIVATE(RSAPrivateKey.class, 1024, 2048, 3072, 4096),
    RSA_PUBLIC(RSAPublicKey.class, 1024, 2048, 3072, 4096);

    /** The rows for public keys were timed with 65537. */
    private static final int SHORT_EXPONENT_BYTES = 3;

    final String api;
    private final Class<?> type;
    private final List<Integer> sizes;

    KeyKind(Class<?> type, Integer... sizes) {
        this.type = type;
        this.sizes = List.of(sizes);
        api = type.getSimpleName();
    }

    static KeyKind of(CardKey key) {
        return Stream.of(values()).filter(kind -> kind.type.isInstance(key)).findAny().orElseThrow();
    }

    /** As {@link #of}, but a public key with a long exponent is as slow as a private one. */
    static KeyKind atWork(CardKey key) {
        KeyKind kind = of(key);
        boolean slow = kind == RSA_PUBLIC
                && key.parts().persistentParts().get("exponent").value().length
                        > SHORT_EXPONENT_BYTES;
        return slow ? RSA_PRIVATE : kind;
    }

    /** The variant for a key as it lies in memory, such as {@code AES_TRANSIENT/128}. */
    static String stored(CardKey key) {
        KeyKind kind = of(key);
        String memory = key.parts().persistentParts().isEmpty() ? "_TRANSIENT/" : "_PERSISTENT/";
        return kind + memory + kind.pricedBits(key);
    }

    Stream<String> allStored() {
        return Stream.concat(sized(this + "_TRANSIENT"), sized(this + "_PERSISTENT"));
    }

    Stream<String> sized(String algorithm) {
        return sizes.stream().map(bits -> algorithm + "/" + bits);
    }

    /** A key between two sizes pays for the larger. */
    int pricedBits(CardKey key) {
        return sizes.stream().filter(bits -> bits >= key.getSize()).findFirst().orElseThrow();
    }

    /** AES, EC or RSA. */
    String family() {
        return name().split("_")[0];
    }
}
