package cardhive.farm.crypto;

import com.licel.jcardsim.bouncycastle.crypto.params.ECDomainParameters;
import com.licel.jcardsim.bouncycastle.math.ec.ECCurve;
import com.licel.jcardsim.bouncycastle.math.ec.ECPoint;
import java.math.BigInteger;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import javacard.security.CryptoException;
import org.bouncycastle.math.ec.custom.sec.SecP256R1Curve;

/** Curves shared by all cards, so that the prime is tested and the tables are built only once. */
final class Curves {
    private static final int MAX_CACHED = 16;
    private static final byte UNCOMPRESSED = 4;
    private static final SecP256R1Curve P256 = new SecP256R1Curve();
    private static final Map<List<BigInteger>, ECDomainParameters> CACHE =
            new ConcurrentHashMap<>();

    private Curves() { }

    static ECDomainParameters domain(BigInteger prime, BigInteger a, BigInteger b,
            byte[] generator, BigInteger order, BigInteger cofactor) {
        if (CACHE.size() > MAX_CACHED) {
            CACHE.clear();
        }
        var name = List.of(prime, a, b, new BigInteger(1, generator), order, cofactor);
        try {
            return CACHE.computeIfAbsent(name, unused -> {
                ECCurve curve = new ECCurve.Fp(prime, a, b, order, cofactor);
                return new ECDomainParameters(curve, point(curve, generator), order, cofactor);
            });
        } catch (IllegalArgumentException notACurve) {
            throw new CryptoException(CryptoException.ILLEGAL_VALUE);
        }
    }

    /** The uncompressed product of a point, which must lie on the curve, and a scalar. */
    static byte[] multiply(ECCurve curve, byte[] encoded, BigInteger scalar) {
        ECPoint point = point(curve, encoded);
        // jCardSim's Bouncy Castle has only general arithmetic, which is far slower.
        byte[] product = isP256(curve)
                ? P256.decodePoint(encoded).multiply(scalar).getEncoded(false)
                : point.multiply(scalar).getEncoded(false);
        if (product[0] != UNCOMPRESSED) { // The point at infinity.
            CryptoException.throwIt(CryptoException.ILLEGAL_VALUE);
        }
        return product;
    }

    private static boolean isP256(ECCurve curve) {
        return curve.getField().getCharacteristic().equals(P256.getQ())
                && curve.getA().toBigInteger().equals(P256.getA().toBigInteger())
                && curve.getB().toBigInteger().equals(P256.getB().toBigInteger());
    }

    /** Decodes an uncompressed point, which must lie on the curve. */
    static ECPoint point(ECCurve curve, byte[] encoded) {
        if (encoded.length == 0 || encoded[0] != UNCOMPRESSED) {
            CryptoException.throwIt(CryptoException.ILLEGAL_VALUE);
        }
        try {
            return curve.decodePoint(encoded);
        } catch (IllegalArgumentException offCurve) {
            throw new CryptoException(CryptoException.ILLEGAL_VALUE);
        }
    }
}
