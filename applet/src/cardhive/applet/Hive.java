package cardhive.applet;

import javacard.security.AESKey;
import javacard.security.ECPrivateKey;
import javacard.security.KeyBuilder;
import javacard.security.KeyPair;
import javacard.security.RandomData;
import javacard.security.Signature;

/** The keys that all cards of a hive share. Until {@link #enter} ends, none of them counts. */
final class Hive {
    /** The root key, the signing key and the import key. */
    static final short SECRETS_SIZE = 3 * Size.SCALAR;

    final Manifest manifest = new Manifest();
    final byte[] fingerprint = new byte[Size.HASH];
    final KeyPair signing = P256.newPair();
    final KeyPair importing = P256.newPair();
    final AESKey blobCipherKey = newKey();
    final AESKey blobMacKey = newKey();

    private final AESKey root = newKey();
    private boolean member;

    private final Labels labels;
    private final Curve curve;
    private final byte[] scratch;

    Hive(Ram ram, Labels labels, Curve curve) {
        this.labels = labels;
        this.curve = curve;
        scratch = ram.scratch;
    }

    private static AESKey newKey() {
        return (AESKey) KeyBuilder.buildKey(KeyBuilder.TYPE_AES, KeyBuilder.LENGTH_AES_256, false);
    }

    boolean isMember() {
        return member;
    }

    byte keyVersion() {
        return manifest.bytes[Manifest.KEY_VERSION];
    }

    void generateSecrets(RandomData random) {
        random.generateData(scratch, (short) 0, Size.SCALAR);
        root.setKey(scratch, (short) 0);
        signing.genKeyPair();
        importing.genKeyPair();
    }

    void writeSecrets(byte[] out, short at) {
        root.getKey(out, at);
        P256.writeScalar(importing, out, P256.writeScalar(signing, out, (short) (at + Size.SCALAR)));
    }

    void readSecrets(byte[] in, short at) {
        root.setKey(in, at);
        ((ECPrivateKey) signing.getPrivate()).setS(in, (short) (at + Size.SCALAR), Size.SCALAR);
        ((ECPrivateKey) importing.getPrivate())
                .setS(in, (short) (at + 2 * Size.SCALAR), Size.SCALAR);
    }

    void setManifest(byte[] data, short length) {
        Manifest.check(data, length);
        Bytes.copy(data, (short) 0, manifest.bytes, (short) 0, length);
    }

    /** Makes the card a member. The flag is written last, so a power cut leaves the card blank. */
    void enter() {
        labels.hash(Purpose.MANIFEST)
                .doFinal(manifest.bytes, (short) 0, manifest.length(), scratch, (short) 0);
        Bytes.copy(scratch, (short) 0, fingerprint, (short) 0, Size.HASH);
        derive(blobCipherKey, Purpose.BLOB_CIPHER);
        derive(blobMacKey, Purpose.BLOB_MAC);
        member = true;
    }

    private void derive(AESKey key, byte purpose) {
        root.getKey(scratch, (short) 0);
        labels.derive(purpose).doFinal(scratch, (short) 0, (short) 0, scratch, (short) 0);
        key.setKey(scratch, (short) 0);
    }

    /** Starts a statement about this hive, to be signed with a key on this card. */
    Signature sign(KeyPair keys, byte purpose) {
        return aboutThisHive(curve.sign(keys.getPrivate(), purpose));
    }

    /** Starts a statement about this hive that somebody else has signed. */
    Signature verify(byte[] point, short at, byte purpose) {
        return aboutThisHive(curve.verify(point, at, purpose));
    }

    private Signature aboutThisHive(Signature statement) {
        statement.update(fingerprint, (short) 0, Size.HASH);
        return statement;
    }
}
