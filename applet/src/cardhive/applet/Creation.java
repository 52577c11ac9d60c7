package cardhive.applet;

import javacard.framework.UserException;
import javacard.security.RandomData;

/** What every new object starts with. Its request opens with the type, the flags and the expiry. */
final class Creation {
    static final short TYPE = Frame.PAYLOAD;
    static final short FLAGS = TYPE + 1;
    private static final short EXPIRY = FLAGS + 1;
    static final short TERMS = EXPIRY + Size.CLOCK;
    static final short END = TERMS + Blob.TERMS_SIZE;
    static final short SIZE = END - TYPE;

    static final byte METERING = Flag.METERED | Flag.OWN_ACCOUNT;

    private final byte[] io;
    private final byte[] blob;
    private final RandomData random;
    private final Sealer sealer;

    Creation(Ram ram, RandomData random, Sealer sealer) {
        io = ram.io;
        blob = ram.blob;
        this.random = random;
        this.sealer = sealer;
    }

    private static boolean isMetered(byte flags) {
        return (byte) (flags & METERING) != 0;
    }

    /** The card picks the instance, so a replayed request can only make a different object. */
    void start(Slot slot, byte allowedFlags) throws UserException {
        byte flags = io[FLAGS];
        Require.orRefuse((byte) (flags & ~(allowedFlags | METERING)) == 0, Outcome.INVALID);
        Require.orRefuse(isMetered(flags) || !isMetered(slot.terms[Slot.FLAGS]), Outcome.FORBIDDEN);
        sealer.startHeader(io[TYPE], flags, slot.terms, Slot.GENERATION);
        Bytes.copy(io, EXPIRY, blob, Blob.EXPIRY, Size.CLOCK);
        random.generateData(blob, Blob.INSTANCE, Size.INSTANCE);
        Bytes.copy(io, TERMS, blob, Blob.TERMS, Blob.TERMS_SIZE);
    }

    /** Starts a key with the type, flags, expiry and terms of another. */
    void follow(Slot slot, byte[] head) throws UserException {
        io[TYPE] = head[Blob.TYPE];
        io[FLAGS] = head[Blob.FLAGS];
        Bytes.copy(head, Blob.EXPIRY, io, EXPIRY, Size.CLOCK);
        Bytes.copy(head, Blob.TERMS, io, TERMS, Blob.TERMS_SIZE);
        // The context's own metering is added, as a client adds it to any other new object.
        io[FLAGS] |= (byte) (slot.terms[Slot.FLAGS] & Flag.METERED);
        start(slot, Flag.IMPORTED);
    }
}
