package cardhive.farm.crypto;

import com.licel.jcardsim.bouncycastle.crypto.BlockCipher;
import com.licel.jcardsim.bouncycastle.crypto.CipherParameters;
import com.licel.jcardsim.bouncycastle.crypto.engines.AESEngine;
import com.licel.jcardsim.bouncycastle.crypto.params.KeyParameter;
import com.licel.jcardsim.crypto.SymmetricKeyImpl;

/** jCardSim's engines insist on its own key class, so this one overrides all of its storage. */
final class AesKey extends SymmetricKeyImpl implements CardKey {
    private final KeyParts parts;
    private final KeyPart secret;

    AesKey(byte type, short bits, KeyParts parts) {
        super(type, bits);
        this.parts = parts;
        secret = parts.add("key", bits / 8);
    }

    @Override public KeyParts parts() { return parts; }
    @Override public boolean isInitialized() { return secret.isSet(); }
    @Override public void clearKey() { secret.clear(); }
    @Override public void setKey(byte[] in, short at) { secret.set(in, at, secret.maxBytes()); }
    @Override public byte getKey(byte[] out, short at) { return (byte) secret.get(out, at); }
    @Override public CipherParameters getParameters() { return new KeyParameter(secret.bytes()); }
    @Override public BlockCipher getCipher() { return new AESEngine(); }
}
