package cardhive.applet;

import javacard.framework.ISOException;
import javacard.framework.UserException;
import javacard.framework.Util;

/** Authenticates one request together with its object, checks that it is allowed, and runs it. */
final class Requests {
    private static final short OVERHEAD = Frame.PAYLOAD - Frame.ARRIVAL + Size.TAG;
    /** Where a reply's data starts: after its outcome. */
    static final short RESULT = Frame.PAYLOAD + 1;
    /** The header, the instance, the terms, and a token's state. */
    private static final short DESCRIPTION_SIZE = Blob.SECRET - Blob.HEADER + Size.BLOCK;
    /** A request that starts past this might leave no room for the status words of the rest. */
    private static final short LAST_START =
            Size.NONCE + (Answers.MAX_REPLIES - 1) * (3 + DESCRIPTION_SIZE + Size.TAG);
    /** By short operation: the length of its result, to which a refusal is padded. */
    private static final short[] RESULT_SIZES = {
        0, Tokens.VERDICT_SIZE, Tokens.VERDICT_SIZE, 0, DESCRIPTION_SIZE, 0, 0
    };

    private final byte[] io;
    private final byte[] frame;
    private final byte[] blob;
    private final Sealer sealer;
    private final Answers answers;
    private final Tokens tokens;
    private final Enrolment enrolment;
    private final KeySlot key;
    private final Keys keys;
    private final KeyUses uses;
    private final Purses purses;
    private final Audit audit;

    Requests(Ram ram, Sealer sealer, Answers answers, Tokens tokens, Enrolment enrolment,
            KeySlot key, Keys keys, KeyUses uses, Purses purses, Audit audit) {
        io = ram.io;
        frame = ram.frame;
        blob = ram.blob;
        this.sealer = sealer;
        this.answers = answers;
        this.tokens = tokens;
        this.enrolment = enrolment;
        this.key = key;
        this.keys = keys;
        this.uses = uses;
        this.purses = purses;
        this.audit = audit;
    }

    /**
     * For results that may be refused in secret. Puts 1 before the {@code length} bytes that follow
     * in io, or if {@code wrong} is not zero makes it all zeros. Returns the result's length.
     */
    static short verdict(byte[] io, byte wrong, short length) {
        short mask = (short) ((short) -(wrong & 0xFF) >> 15);
        length++;
        io[RESULT] = 1;
        Bytes.zero(io, RESULT, (short) (length & mask));
        return length;
    }

    /**
     * The message is in the frame, or if it is long in io. A request that ends in a status word has
     * cost nothing and left no record, save for FAULT.
     */
    void run(Slot slot, byte purse, byte[] message, short length, short blobLength) {
        if (!slot.isWarm()) {
            ISOException.throwIt(Status.SLOT_COLD);
        }
        length -= OVERHEAD;
        byte operation = message[Frame.OPERATION];
        if (length < 0 || operation <= 0 || operation >= Operations.TRAITS.length
                || message != (operation < Operations.FIRST_LONG ? frame : io)) {
            ISOException.throwIt(Status.BAD_REQUEST);
        }
        byte traits = Operations.TRAITS[operation];
        short bodyLength = fetchObject(slot.terms, message, traits, blobLength);
        authenticate(slot, message, traits, length);
        byte ruling = authorise(slot, message, operation, traits);
        if ((byte) (blob[Blob.FLAGS] & Creation.METERING) != 0
                && ruling == Outcome.OK && (byte) (traits & Operations.USE) != 0) {
            purses.spend(purse, slot);
        }
        audit.record(message);
        try {
            if (ruling != Outcome.OK) {
                UserException.throwIt(ruling);
            }
            perform(slot, operation, length, bodyLength);
        } catch (UserException refusal) {
            audit.markRefused();
            short padding = message == frame ? RESULT_SIZES[operation] : 0;
            Bytes.zero(message, RESULT, padding);
            answers.reply(slot, message, Effect.REFUSED, (byte) refusal.getReason(), padding);
        }
    }

    /**
     * Leaves the object open in the blob buffer. Its owner comes from the slot and its id from the
     * request, so a blob or a warm key of anything else is refused.
     */
    private short fetchObject(byte[] terms, byte[] message, byte traits, short blobLength) {
        Util.arrayCopyNonAtomic(message, Frame.OBJECT, blob, Blob.OBJECT, Size.OBJECT);
        Util.arrayCopyNonAtomic(terms, Slot.TENANT, blob, Blob.TENANT, Size.TENANT);
        if ((byte) (traits & (Operations.NO_OBJECT | Operations.WARM_KEY)) == 0) {
            if (answers.end() > LAST_START) {
                ISOException.throwIt(Status.NO_ROOM);
            }
            return sealer.openObject(blobLength);
        }
        if ((byte) (traits & Operations.WARM_KEY) != 0) {
            key.recallHead();
            return 0;
        }
        if (message[Frame.OPERATION] == Operation.RESCALE) {
            key.warmHead();
        }
        Bytes.zero(blob, Blob.HEADER, (short) (Blob.SIZE - Blob.HEADER));
        return 0;
    }

    private void authenticate(Slot slot, byte[] message, byte traits, short length) {
        Util.arrayCopyNonAtomic(message, Frame.ARRIVAL, message, Frame.NONCE, Size.NONCE);
        message[Frame.PROTOCOL] = Frame.PROTOCOL_VERSION;
        Util.arrayCopyNonAtomic(slot.terms, Slot.TENANT, message, Frame.TENANT,
                (short) (Size.TENANT + Size.GENERATION));
        // The instance is not sent. A request meant for another one fails its tag.
        if ((byte) (traits & Operations.ANY_INSTANCE) == 0) {
            Util.arrayCopyNonAtomic(blob, Blob.INSTANCE, message, Frame.INSTANCE, Size.INSTANCE);
        } else {
            Bytes.zero(message, Frame.INSTANCE, Size.INSTANCE);
        }
        Util.arrayCopyNonAtomic(message, (short) (Frame.PAYLOAD + length),
                frame, Frame.REQUEST_TAG, Size.TAG);
        if (!slot.ccm.open(message, Direction.REQUEST, length)) {
            ISOException.throwIt(Status.BAD_REQUEST);
        }
    }

    private byte authorise(Slot slot, byte[] message, byte operation, byte traits) {
        if (!slot.allows(Operations.RIGHTS[operation])) {
            return Outcome.FORBIDDEN;
        }
        if (Bytes.less(slot.terms, Slot.GENERATION, blob, Blob.GENERATION, Size.GENERATION)) {
            return Outcome.NEWER_GENERATION;
        }
        byte usages = Operations.USAGES[operation];
        // A token's policy stands where a key's usage does.
        if (usages != 0 && (blob[Blob.TYPE] < KeyType.FIRST
                || (byte) (blob[KeyType.USAGE] & usages) == 0)) {
            return Outcome.WRONG_USAGE;
        }
        boolean lasting = (byte) (blob[Blob.EXPIRY] | blob[Blob.EXPIRY + 1]
                | blob[Blob.EXPIRY + 2] | blob[Blob.EXPIRY + 3]) == 0;
        return lasting || (byte) (traits & Operations.USE) == 0
                || Bytes.less(message, Frame.CLOCK, blob, Blob.EXPIRY, Size.CLOCK)
                ? Outcome.OK : Outcome.EXPIRED;
    }

    /** An update returns at once, since its record keeps the version that it consumed. */
    private void perform(Slot slot, byte operation, short length, short bodyLength)
            throws UserException {
        switch (operation) {
            case Operation.VERIFY:
                tokens.verify(slot, length, bodyLength);
                return;
            case Operation.RESYNC:
                tokens.resync(slot, length, bodyLength);
                return;
            case Operation.UNLOCK:
                tokens.unlock(slot, length, bodyLength);
                return;
            case Operation.DESCRIBE:
                describe(slot, bodyLength);
                break;
            case Operation.DELETE:
                answers.reply(slot, frame, Effect.DELETE, Outcome.OK, (short) 0);
                break;
            case Operation.RESTORE:
                // The card vouches that a client's blob is whole, and its own. Anyone who may
                // use modexp can make a loose one under any id, so that must replace nothing.
                Require.orRefuse((byte) (blob[Blob.FLAGS] & Flag.LOOSE) == 0, Outcome.WRONG_USAGE);
                answers.reply(slot, frame, Effect.RESTORE, Outcome.OK, (short) 0);
                answers.append(blob, Blob.INSTANCE, Size.INSTANCE);
                break;
            case Operation.CREATE_TOKEN:
                enrolment.enrol(slot, length);
                break;
            case Operation.GENERATE_KEY:
                keys.generate(slot, length);
                break;
            case Operation.IMPORT_KEY:
                keys.take(slot, length, (byte) 0);
                break;
            case Operation.PREPARE_MODEXP:
                keys.take(slot, length, Flag.LOOSE);
                break;
            case Operation.RESCALE:
                keys.rescale(slot, length);
                break;
            default:
                answers.reply(slot, io, Effect.NONE, Outcome.OK, uses.perform(operation, length));
        }
        audit.markRequest();
    }

    private void describe(Slot slot, short bodyLength) {
        short at = Util.arrayCopyNonAtomic(blob, Blob.HEADER,
                frame, RESULT, (short) (Blob.SECRET - Blob.HEADER));
        if (Token.isToken(blob[Blob.TYPE])) {
            Util.arrayCopyNonAtomic(blob, Token.state(bodyLength), frame, at, Size.BLOCK);
        } else {
            Bytes.zero(frame, at, Size.BLOCK);
        }
        answers.reply(slot, frame, Effect.NONE, Outcome.OK, DESCRIPTION_SIZE);
    }
}
