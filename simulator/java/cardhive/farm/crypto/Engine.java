package cardhive.farm.crypto;

/** A cipher, signature, digest or the like. Its state is RAM, so no image records it. */
public interface Engine {
    /** Forgets the key and any data so far. */
    void powerOff();
}
