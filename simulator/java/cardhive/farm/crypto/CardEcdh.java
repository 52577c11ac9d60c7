package cardhive.farm.crypto;

import cardhive.farm.memory.Memory;
import com.licel.jcardsim.bouncycastle.math.ec.ECPoint;
import javacard.security.CryptoException;
import javacard.security.KeyAgreement;
import javacard.security.PrivateKey;

/** Plain ECDH. A point off the curve is a {@code CryptoException}, as on a card. */
final class CardEcdh extends KeyAgreement implements Engine {
    private final Memory memory;
    private final byte algorithm;
    private final KeyBinding binding = new KeyBinding();

    CardEcdh(Memory memory, byte algorithm) {
        this.memory = memory;
        this.algorithm = algorithm;
    }

    @Override public byte getAlgorithm() { return algorithm; }
    @Override public void powerOff() { binding.release(); }
    @Override public CardKey key() { return binding.keyOrNull(); }

    @Override
    public void init(PrivateKey key) {
        binding.bind(key, () -> ((EcKey.Private) key).scalar());
    }

    @Override
    public short generateSecret(byte[] in, short from, short length, byte[] out, short to) {
        EcKey.Private key = (EcKey.Private) binding.require();
        ECPoint peer = Curves.point(key.domain().getCurve(), Memory.slice(in, from, length));
        ECPoint shared = peer.multiply(key.scalar()).normalize();
        if (shared.isInfinity()) {
            CryptoException.throwIt(CryptoException.ILLEGAL_VALUE);
        }
        byte[] secret = algorithm == ALG_EC_SVDP_DH_PLAIN_XY
                ? shared.getEncoded(false)
                : shared.getAffineXCoord().getEncoded();
        return memory.output(secret, secret.length, out, to);
    }
}
