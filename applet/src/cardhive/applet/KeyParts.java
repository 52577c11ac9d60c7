package cardhive.applet;

import javacard.security.KeyPair;
import javacard.security.RSAPrivateCrtKey;
import javacard.security.RSAPrivateKey;
import javacard.security.RSAPublicKey;

/** Moves the numbers of a key's part between io and a key's place. */
final class KeyParts {
    /** Where the numbers lie in io: after a sealed part's random block, and as a payload does. */
    static final short FIRST = Frame.PAYLOAD;
    static final short POINT = FIRST + Size.SCALAR;

    private KeyParts() {}

    static void set(Object place, byte type, byte part, byte[] io) {
        short size = KeyType.size(type);
        if (KeyType.isModexp(type)) {
            if (part == 1) {
                ((RSAPrivateKey) place).setModulus(io, FIRST, size);
            } else {
                ((RSAPrivateKey) place).setExponent(io, FIRST, size);
            }
            return;
        }
        if (type == ObjectType.P256) {
            ((CurvePlace) place).secret.setS(io, FIRST, size);
            Bytes.copy(io, POINT, ((CurvePlace) place).point, (short) 0, Size.POINT);
            return;
        }
        KeyPair pair = (KeyPair) place;
        RSAPrivateCrtKey secret = (RSAPrivateCrtKey) pair.getPrivate();
        short half = (short) (size / 2);
        short second = (short) (FIRST + half);
        if (part == KeyType.PRIMES) {
            secret.setP(io, FIRST, half);
            secret.setQ(io, second, half);
        } else if (part == KeyType.EXPONENTS) {
            secret.setDP1(io, FIRST, half);
            secret.setDQ1(io, second, half);
        } else if (part == KeyType.COEFFICIENT) {
            secret.setPQ(io, FIRST, half);
        } else {
            ((RSAPublicKey) pair.getPublic()).setModulus(io, FIRST, size);
        }
    }

    /** For the types that a card makes. */
    static void get(Object place, byte type, byte part, byte[] io) {
        if (type == ObjectType.P256) {
            Bytes.zero(io, FIRST, KeyType.partSize(type, part));
            P256.writeScalar(((CurvePlace) place).secret, io, FIRST);
            getPublic(place, type, io, POINT);
            return;
        }
        RSAPrivateCrtKey secret = (RSAPrivateCrtKey) ((KeyPair) place).getPrivate();
        short half = (short) (KeyType.size(type) / 2);
        short second = (short) (FIRST + half);
        if (part == KeyType.PRIMES) {
            Bytes.padLeft(io, FIRST, secret.getP(io, FIRST), half);
            Bytes.padLeft(io, second, secret.getQ(io, second), half);
        } else if (part == KeyType.EXPONENTS) {
            Bytes.padLeft(io, FIRST, secret.getDP1(io, FIRST), half);
            Bytes.padLeft(io, second, secret.getDQ1(io, second), half);
        } else if (part == KeyType.COEFFICIENT) {
            Bytes.padLeft(io, FIRST, secret.getPQ(io, FIRST), half);
        } else {
            getPublic(place, type, io, FIRST);
        }
    }

    /** Writes the point or the modulus, and returns its length. */
    static short getPublic(Object place, byte type, byte[] out, short at) {
        if (type == ObjectType.P256) {
            Bytes.copy(((CurvePlace) place).point, (short) 0, out, at, Size.POINT);
            return Size.POINT;
        }
        short length = KeyType.isRsa(type)
                ? ((RSAPublicKey) ((KeyPair) place).getPublic()).getModulus(out, at)
                : ((RSAPrivateKey) place).getModulus(out, at);
        Bytes.padLeft(out, at, length, KeyType.size(type));
        return KeyType.size(type);
    }
}
