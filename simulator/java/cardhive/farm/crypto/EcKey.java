package cardhive.farm.crypto;

import com.licel.jcardsim.bouncycastle.crypto.CipherParameters;
import com.licel.jcardsim.bouncycastle.crypto.params.ECDomainParameters;
import com.licel.jcardsim.bouncycastle.crypto.params.ECPrivateKeyParameters;
import com.licel.jcardsim.bouncycastle.crypto.params.ECPublicKeyParameters;
import java.math.BigInteger;
import javacard.security.CryptoException;
import javacard.security.ECKey;
import javacard.security.ECPrivateKey;
import javacard.security.ECPublicKey;

/** A key on a prime curve. It has no default curve, and forgets its curve when cleared. */
abstract class EcKey extends AsymmetricKey implements ECKey {
    private final KeyPart field = parts().add("field", sizeInBytes());
    private final KeyPart a = parts().add("a", sizeInBytes());
    private final KeyPart b = parts().add("b", sizeInBytes());
    private final KeyPart g = parts().add("g", pointBytes());
    private final KeyPart r = parts().add("r", sizeInBytes());
    private final KeyPart k = parts().add("k", Short.BYTES);

    EcKey(byte type, short bits, KeyParts parts) {
        super(type, bits, parts);
    }

    @Override public void setFieldFP(byte[] in, short at, short n) { field.set(in, at, n); }
    @Override public void setA(byte[] in, short at, short n) { a.set(in, at, n); }
    @Override public void setB(byte[] in, short at, short n) { b.set(in, at, n); }
    @Override public void setG(byte[] in, short at, short n) { g.set(in, at, n); }
    @Override public void setR(byte[] in, short at, short n) { r.set(in, at, n); }
    @Override public void setK(short cofactor) { k.set(BigInteger.valueOf(cofactor)); }
    @Override public short getField(byte[] out, short at) { return field.get(out, at); }
    @Override public short getA(byte[] out, short at) { return a.get(out, at); }
    @Override public short getB(byte[] out, short at) { return b.get(out, at); }
    @Override public short getG(byte[] out, short at) { return g.get(out, at); }
    @Override public short getR(byte[] out, short at) { return r.get(out, at); }
    @Override public short getK() { return k.number().shortValue(); }

    @Override
    public void setFieldF2M(short e) {
        CryptoException.throwIt(CryptoException.NO_SUCH_ALGORITHM);
    }

    @Override
    public void setFieldF2M(short e1, short e2, short e3) {
        CryptoException.throwIt(CryptoException.NO_SUCH_ALGORITHM);
    }

    @Override
    public void copyDomainParametersFrom(ECKey key) {
        KeyPart[] source = ((EcKey) key).domainParts();
        KeyPart[] target = domainParts();
        for (int i = 0; i < source.length; i++) {
            target[i].set(source[i].bytes(), 0, source[i].bytes().length);
        }
    }

    final ECDomainParameters domain() {
        return Curves.domain(field.number(), a.number(), b.number(), g.bytes(), r.number(),
                k.number());
    }

    final int pointBytes() {
        return 1 + 2 * sizeInBytes();
    }

    private KeyPart[] domainParts() {
        return new KeyPart[] {field, a, b, g, r, k};
    }

    static final class Public extends EcKey implements ECPublicKey {
        final KeyPart w = parts().add("w", pointBytes());

        Public(byte type, short bits, KeyParts parts) {
            super(type, bits, parts);
        }

        @Override public void setW(byte[] in, short at, short n) { w.set(in, at, n); }
        @Override public short getW(byte[] out, short at) { return w.get(out, at); }

        @Override
        public CipherParameters getParameters() {
            ECDomainParameters domain = domain();
            return new ECPublicKeyParameters(Curves.point(domain.getCurve(), w.bytes()), domain);
        }
    }

    static final class Private extends EcKey implements ECPrivateKey {
        final KeyPart s = parts().add("s", sizeInBytes());

        Private(byte type, short bits, KeyParts parts) {
            super(type, bits, parts);
        }

        @Override public void setS(byte[] in, short at, short n) { s.set(in, at, n); }
        @Override public short getS(byte[] out, short at) { return s.get(out, at); }

        @Override
        public CipherParameters getParameters() {
            return new ECPrivateKeyParameters(scalar(), domain());
        }

        BigInteger scalar() {
            BigInteger scalar = s.number();
            if (scalar.signum() == 0 || scalar.compareTo(domain().getN()) >= 0) {
                CryptoException.throwIt(CryptoException.ILLEGAL_VALUE);
            }
            return scalar;
        }
    }
}
