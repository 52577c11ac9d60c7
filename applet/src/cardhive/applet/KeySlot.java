package cardhive.applet;

import javacard.framework.ISOException;
import javacard.security.CryptoException;
import javacard.security.KeyBuilder;
import javacard.security.KeyPair;
import javacard.security.RSAPrivateCrtKey;
import javacard.security.RSAPublicKey;
import javacardx.crypto.Cipher;

/**
 * The one warm RSA key. A key is too big for RAM as a whole, so it is stored as a head, which is an
 * ordinary blob, and four sealed parts: p and q, dp and dq, the coefficient, and the modulus.
 */
final class KeySlot {
    static final short MODULUS_SIZE = 256;
    private static final short PRIME_SIZE = MODULUS_SIZE / 2;
    private static final byte[] EXPONENT = {0x01, 0x00, 0x01};
    private static final short RAM_FOR_KEY_AND_SLOTS = 1400;
    /** Loading a key writes persistent memory, so each load goes to the next of these places. */
    private static final byte PLACES = 8;
    private static final short STAGE = 0;
    private static final short PLACE = 1;

    private static final byte PRIMES = 1;
    private static final byte EXPONENTS = 2;
    private static final byte COEFFICIENT = 3;
    private static final byte MODULUS = 4;
    private static final byte WARM = 5;
    /** Where a part's numbers lie in the frame, after its random block. */
    private static final short FIRST = Blob.BODY + Size.BLOCK;
    private static final short SECOND = FIRST + PRIME_SIZE;
    private static final short HEAD_END = Blob.BODY + Size.BLOCK;

    /** The stage is the next part that is awaited, or WARM; zero after a reset. */
    private final byte[] state = Ram.bytes((short) 2);
    /**
     * Each is an opened head, at a blob's offsets. It holds no secret, and counts only when staged.
     */
    private final Object[] heads = new Object[PLACES];
    private final KeyPair[] pairs = new KeyPair[PLACES];
    private final Cipher signer = Cipher.getInstance(Cipher.ALG_RSA_NOPAD, false);
    private final Cipher checker = Cipher.getInstance(Cipher.ALG_RSA_NOPAD, false);

    private final Sealer sealer;
    private final byte[] frame;
    private final byte[] blob;

    KeySlot(Ram ram, Sealer sealer) {
        this.sealer = sealer;
        frame = ram.frame;
        blob = ram.blob;
        RSAPrivateCrtKey shared = newTransientKey();
        for (byte i = 0; i < PLACES; i++) {
            heads[i] = new byte[HEAD_END];
            pairs[i] = new KeyPair(
                    (RSAPublicKey) KeyBuilder.buildKey(
                            KeyBuilder.TYPE_RSA_PUBLIC, KeyBuilder.LENGTH_RSA_2048, false),
                    shared != null ? shared : newPrivateKey(KeyBuilder.TYPE_RSA_CRT_PRIVATE));
        }
    }

    /**
     * The key goes to RAM only where that leaves room for slots. It would not end the wear of
     * loading keys, since Java Card 3.0.4 keeps the public half in persistent memory anyway.
     */
    private static RSAPrivateCrtKey newTransientKey() {
        if (Ram.free() >= RAM_FOR_KEY_AND_SLOTS) {
            try {
                return newPrivateKey(KeyBuilder.TYPE_RSA_CRT_PRIVATE_TRANSIENT_RESET);
            } catch (CryptoException notOffered) {
                // Many cards have only the persistent kind.
            }
        }
        return null;
    }

    private static RSAPrivateCrtKey newPrivateKey(byte type) {
        return (RSAPrivateCrtKey) KeyBuilder.buildKey(type, KeyBuilder.LENGTH_RSA_2048, false);
    }

    void drop() {
        state[STAGE] = 0;
    }

    /** Makes a key for the head that is open in the blob buffer. */
    void generate() {
        drop();
        moveOn();
        open().setExponent(EXPONENT, (short) 0, (short) EXPONENT.length);
        pairs[state[PLACE]].genKeyPair();
        becomeWarm();
    }

    /** Takes an object id and a head. If it or a part is bad, the key just stays cold. */
    void loadHead(Slot slot, short length) {
        drop();
        Bytes.copy(blob, (short) (Blob.HEADER - Size.OBJECT), blob, Blob.OBJECT, Size.OBJECT);
        Bytes.copy(slot.terms, Slot.TENANT, blob, Blob.TENANT, Size.TENANT);
        try {
            sealer.openObject((short) (length - Size.OBJECT));
        } catch (ISOException refused) {
            return;
        }
        if (blob[Blob.TYPE] == ObjectType.RSA2048) {
            moveOn();
            state[STAGE] = PRIMES;
        }
    }

    void loadPart(short length) {
        byte part = state[STAGE];
        drop();
        if (!isPart(part) || length != sealedSize(part)) {
            return;
        }
        if (!sealer.openPart(head(), frame, part, size(part))) {
            return;
        }
        if (part == PRIMES) {
            secret().setP(frame, FIRST, PRIME_SIZE);
            secret().setQ(frame, SECOND, PRIME_SIZE);
        } else if (part == EXPONENTS) {
            secret().setDP1(frame, FIRST, PRIME_SIZE);
            secret().setDQ1(frame, SECOND, PRIME_SIZE);
        } else if (part == COEFFICIENT) {
            secret().setPQ(frame, FIRST, PRIME_SIZE);
        } else {
            open().setModulus(frame, FIRST, MODULUS_SIZE);
            open().setExponent(EXPONENT, (short) 0, (short) EXPONENT.length);
            becomeWarm();
            return;
        }
        state[STAGE] = ++part;
    }

    /** Seals one part of the warm key to {@code out}, and returns its length. */
    short writePart(byte part, byte[] out) {
        Require.that(isPart(part), Status.WRONG_PARAMETER);
        Require.that(state[STAGE] == WARM, Status.KEY_COLD);
        if (part == PRIMES) {
            Bytes.padLeft(frame, FIRST, secret().getP(frame, FIRST), PRIME_SIZE);
            Bytes.padLeft(frame, SECOND, secret().getQ(frame, SECOND), PRIME_SIZE);
        } else if (part == EXPONENTS) {
            Bytes.padLeft(frame, FIRST, secret().getDP1(frame, FIRST), PRIME_SIZE);
            Bytes.padLeft(frame, SECOND, secret().getDQ1(frame, SECOND), PRIME_SIZE);
        } else if (part == COEFFICIENT) {
            Bytes.padLeft(frame, FIRST, secret().getPQ(frame, FIRST), PRIME_SIZE);
        } else {
            writeModulus(frame, FIRST);
        }
        sealer.sealPart(head(), frame, part, size(part));
        return Bytes.copy(frame, Blob.BODY, out, (short) 0, sealedSize(part));
    }

    /** Puts the warm key's head in the blob buffer, if it has the owner and id that are there. */
    short recallHead() {
        short length = Blob.HEADER - Blob.OBJECT;
        Require.that(state[STAGE] == WARM
                && Bytes.equal(head(), Blob.OBJECT, blob, Blob.OBJECT, length), Status.KEY_COLD);
        Bytes.copy(head(), (short) 0, blob, (short) 0, HEAD_END);
        return Size.BLOCK;
    }

    void writeModulus(byte[] out, short at) {
        Bytes.padLeft(out, at, open().getModulus(out, at), MODULUS_SIZE);
    }

    /**
     * Applies the private key in place, with two moduli's worth of room at {@code work}. One faulty
     * CRT result would give the key away, so the public key must turn it back into the input.
     */
    void apply(byte[] data, short at, byte[] work, short result) {
        short check = (short) (result + MODULUS_SIZE);
        boolean sound = false;
        try {
            raise(signer, data, at, work, result);
            raise(checker, work, result, work, check);
            sound = Bytes.equal(work, check, data, at, MODULUS_SIZE);
            Require.that(sound, Status.FAULT);
            Bytes.copy(work, result, data, at, MODULUS_SIZE);
        } finally {
            Bytes.zero(work, result, (short) (2 * MODULUS_SIZE));
            if (!sound) {
                drop();
            }
        }
    }

    private static void raise(Cipher cipher, byte[] in, short at, byte[] out, short outAt) {
        Bytes.padLeft(out, outAt, cipher.doFinal(in, at, MODULUS_SIZE, out, outAt), MODULUS_SIZE);
    }

    /** Raw RSA is the same in both modes, and only this one takes a full block everywhere. */
    private void becomeWarm() {
        signer.init(secret(), Cipher.MODE_DECRYPT);
        checker.init(open(), Cipher.MODE_DECRYPT);
        state[STAGE] = WARM;
    }

    /** Takes the next place for the head that is open in the blob buffer. */
    private void moveOn() {
        state[PLACE] = (byte) ((byte) (state[PLACE] + 1) % PLACES);
        Bytes.copy(blob, (short) 0, head(), (short) 0, HEAD_END);
    }

    private byte[] head() {
        return (byte[]) heads[state[PLACE]];
    }

    private RSAPublicKey open() {
        return (RSAPublicKey) pairs[state[PLACE]].getPublic();
    }

    private RSAPrivateCrtKey secret() {
        return (RSAPrivateCrtKey) pairs[state[PLACE]].getPrivate();
    }

    static boolean isPart(byte part) {
        return part >= PRIMES && part <= MODULUS;
    }

    static short size(byte part) {
        return part == COEFFICIENT ? PRIME_SIZE : MODULUS_SIZE;
    }

    static short sealedSize(byte part) {
        return (short) (Size.BLOCK + size(part) + Size.TAG);
    }
}
