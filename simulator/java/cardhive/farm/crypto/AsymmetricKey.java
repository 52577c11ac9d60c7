package cardhive.farm.crypto;

abstract class AsymmetricKey implements CardKey {
    private final byte type;
    private final short bits;
    private final KeyParts parts;

    AsymmetricKey(byte type, short bits, KeyParts parts) {
        this.type = type;
        this.bits = bits;
        this.parts = parts;
    }

    @Override public final byte getType() { return type; }
    @Override public final short getSize() { return bits; }
    @Override public final KeyParts parts() { return parts; }

    final int sizeInBytes() {
        return (bits + 7) / 8;
    }
}
