package cardhive.farm.crypto;

/** A cipher, signature, digest or the like. Its state is RAM, so no image records it. */
public interface Engine {
    /** Forgets the key and any data so far. */
    void powerOff();

    // The rest is what the price of a call depends on.

    byte getAlgorithm();

    /** The key of the last {@code init}, or null. */
    default CardKey key() {
        return null;
    }

    default boolean decrypts() {
        return false;
    }

    /** How much of the current message has come through {@code update}. */
    default int messageBytes() {
        return 0;
    }
}
