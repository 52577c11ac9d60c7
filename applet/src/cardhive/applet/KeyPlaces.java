package cardhive.applet;

import javacard.security.CryptoException;
import javacard.security.Key;
import javacard.security.KeyBuilder;
import javacard.security.KeyPair;
import javacard.security.PrivateKey;
import javacard.security.PublicKey;

/**
 * The key objects of every type that this card can build. Loading a key writes persistent memory,
 * so the common types have several places, which take turns.
 */
final class KeyPlaces {
    static final byte MOST = 8;
    /** By type. Persistent memory has room for no more. */
    private static final byte[] COUNTS = {MOST, 1, 1, MOST, 1, 1, 1, 1};
    private static final short RAM_FOR_KEY_AND_SLOTS = 1400;

    /** A bit for each type that this card has, from {@link KeyType#FIRST} on. */
    final byte offered;
    /** By type, null or an array: of RSA pairs, curve places, or bare private keys. */
    private final Object[] places = new Object[KeyType.COUNT];

    KeyPlaces() {
        byte built = 0;
        for (byte i = 0; i < KeyType.COUNT; i++) {
            try {
                places[i] = newPlaces((byte) (KeyType.FIRST + i), COUNTS[i]);
                built |= (byte) (1 << i);
            } catch (CryptoException notOffered) {
                // The controller sends such keys to other cards.
            }
        }
        offered = built;
    }

    boolean offers(byte type) {
        return KeyType.hasParts(type) && places[(byte) (type - KeyType.FIRST)] != null;
    }

    Object get(byte type, byte turn) {
        Object[] all = (Object[]) places[(byte) (type - KeyType.FIRST)];
        return all[(short) (turn % (short) all.length)];
    }

    private static Object[] newPlaces(byte type, byte count) {
        short bits = (short) (8 * KeyType.size(type));
        Key shared = type == ObjectType.RSA2048 ? newTransientKey(bits) : null;
        Object[] made = new Object[count];
        for (byte i = 0; i < count; i++) {
            if (type == ObjectType.P256) {
                made[i] = new CurvePlace();
            } else if (KeyType.isModexp(type)) {
                made[i] = KeyBuilder.buildKey(KeyBuilder.TYPE_RSA_PRIVATE, bits, false);
            } else {
                Key secret = shared != null ? shared
                        : KeyBuilder.buildKey(KeyBuilder.TYPE_RSA_CRT_PRIVATE, bits, false);
                Key open = KeyBuilder.buildKey(KeyBuilder.TYPE_RSA_PUBLIC, bits, false);
                made[i] = new KeyPair((PublicKey) open, (PrivateKey) secret);
            }
        }
        return made;
    }

    /**
     * The key goes to RAM only where that leaves room for slots. It would not end the wear of
     * loading keys, since Java Card 3.0.4 keeps the public half in persistent memory anyway.
     */
    private static Key newTransientKey(short bits) {
        if (Ram.free() >= RAM_FOR_KEY_AND_SLOTS) {
            try {
                return KeyBuilder.buildKey(
                        KeyBuilder.TYPE_RSA_CRT_PRIVATE_TRANSIENT_RESET, bits, false);
            } catch (CryptoException notOffered) {
                // Many cards have only the persistent kind.
            }
        }
        return null;
    }
}
