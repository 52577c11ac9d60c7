package cardhive.applet;

import javacard.security.AESKey;
import javacard.security.KeyBuilder;

/** One version of the hive's root key, and the keys for blobs that derive from it. */
final class Root {
    final AESKey cipherKey = newKey();
    final AESKey macKey = newKey();
    private final AESKey secret = newKey();

    private static AESKey newKey() {
        return (AESKey) KeyBuilder.buildKey(KeyBuilder.TYPE_AES, KeyBuilder.LENGTH_AES_256, false);
    }

    void write(byte[] out, short at) {
        secret.getKey(out, at);
    }

    void read(byte[] in, short at, Labels labels, byte[] scratch) {
        secret.setKey(in, at);
        derive(cipherKey, Purpose.BLOB_CIPHER, labels, scratch);
        derive(macKey, Purpose.BLOB_MAC, labels, scratch);
    }

    private void derive(AESKey key, byte purpose, Labels labels, byte[] scratch) {
        secret.getKey(scratch, (short) 0);
        labels.derive(purpose).doFinal(scratch, (short) 0, (short) 0, scratch, (short) 0);
        key.setKey(scratch, (short) 0);
    }
}
