package cardhive.applet;

/**
 * What follows from a key's type. A symmetric key is all in its blob. Any other is too big for RAM
 * as a whole, so its blob is a head, and sealed parts follow.
 */
final class KeyType {
    static final byte FIRST = ObjectType.RSA2048;
    /** Of the types that have parts. */
    static final byte COUNT = ObjectType.MODEXP4096 - FIRST + 1;

    /** RSA's parts are p and q, dp and dq, the coefficient, and the modulus. */
    static final byte PRIMES = 1;
    static final byte EXPONENTS = 2;
    static final byte COEFFICIENT = 3;
    static final byte MODULUS = 4;
    /** A P-256 key's one part is its scalar and its point, in whole blocks. */
    private static final short CURVE_PART_SIZE = 112;

    /** Offsets in a head. The terms are the usage, and RSA's public exponent. */
    static final short USAGE = Blob.TERMS;
    static final short EXPONENT = USAGE + 1;
    static final short EXPONENT_SIZE = 3;
    /** A symmetric key, or the key under which an imported key's parts arrive. */
    static final short SECRET = Blob.BODY + Size.BLOCK;
    static final short SECRET_SIZE = 32;
    static final short HMAC_KEY_SIZE = 64;

    private static final short[] SIZES = {256, 384, 512, Size.SCALAR, 128, 256, 384, 512};

    private KeyType() {}

    static boolean hasParts(byte type) {
        return type >= FIRST && type <= ObjectType.MODEXP4096;
    }

    static boolean isRsa(byte type) {
        return type >= FIRST && type <= ObjectType.RSA4096;
    }

    static boolean isModexp(byte type) {
        return type > ObjectType.P256 && type <= ObjectType.MODEXP4096;
    }

    /** Of the modulus or the scalar, in bytes. */
    static short size(byte type) {
        return SIZES[(byte) (type - FIRST)];
    }

    /** An exponent's parts are its modulus and itself. */
    static byte partCount(byte type) {
        if (isRsa(type)) {
            return MODULUS;
        }
        return isModexp(type) ? (byte) 2 : type == ObjectType.P256 ? (byte) 1 : (byte) 0;
    }

    static short partSize(byte type, byte part) {
        Require.that(part > 0 && part <= partCount(type), Status.WRONG_PARAMETER);
        if (type == ObjectType.P256) {
            return CURVE_PART_SIZE;
        }
        return part == COEFFICIENT ? (short) (size(type) / 2) : size(type);
    }

    static short secretSize(byte type) {
        return type == ObjectType.HMAC ? HMAC_KEY_SIZE : SECRET_SIZE;
    }

    /** Whether this is exactly one usage, and one that the type can have. */
    static boolean allows(byte type, byte usage) {
        byte offered = 0;
        if (isRsa(type)) {
            offered = Usage.SIGN | Usage.DECRYPT;
        } else if (type == ObjectType.P256) {
            offered = Usage.SIGN | Usage.DERIVE | Usage.OPRF | Usage.UPDATABLE;
        } else if (isModexp(type)) {
            offered = Usage.MODEXP;
        } else if (type == ObjectType.AES256) {
            offered = Usage.WRAP;
        } else if (type == ObjectType.HMAC) {
            offered = Usage.MAC;
        }
        return (byte) (usage & offered) != 0 && (byte) (usage & usage - 1) == 0;
    }
}
