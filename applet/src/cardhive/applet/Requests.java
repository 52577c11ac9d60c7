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

    private static final byte CREATES = 0x01;
    private static final byte WARM_KEY = 0x02;
    /** Uses are what credits pay for, and what expiry ends. */
    private static final byte USE = 0x04;
    /** The request names no instance, since its sender cannot be sure of it. */
    private static final byte ANY_INSTANCE = 0x08;
    /** By operation. */
    private static final byte[] TRAITS = {
        0, USE, USE, 0, ANY_INSTANCE, 0, ANY_INSTANCE, CREATES, CREATES, WARM_KEY | USE, WARM_KEY
    };
    /** By operation: the right that it needs. Every context may describe and restore. */
    private static final short[] RIGHTS = {
        0, Right.VERIFY, Right.RESYNC, Right.UNLOCK, 0, Right.DELETE, 0,
        Right.ENROL, Right.GENERATE, Right.SIGN, 0
    };
    /** By operation: the length of its result, to which a refusal is padded. */
    private static final short[] RESULT_SIZES = {
        0, Tokens.VERDICT_SIZE, Tokens.VERDICT_SIZE, 0, DESCRIPTION_SIZE, 0, 0,
        Size.INSTANCE, Size.INSTANCE + KeySlot.MODULUS_SIZE, KeySlot.MODULUS_SIZE,
        KeySlot.MODULUS_SIZE
    };

    private final byte[] frame;
    private final byte[] blob;
    private final Sealer sealer;
    private final Answers answers;
    private final Tokens tokens;
    private final Enrolment enrolment;
    private final KeySlot key;
    private final Keys keys;
    private final Purses purses;
    private final Audit audit;

    Requests(Ram ram, Sealer sealer, Answers answers, Tokens tokens, Enrolment enrolment,
            KeySlot key, Keys keys, Purses purses, Audit audit) {
        frame = ram.frame;
        blob = ram.blob;
        this.sealer = sealer;
        this.answers = answers;
        this.tokens = tokens;
        this.enrolment = enrolment;
        this.key = key;
        this.keys = keys;
        this.purses = purses;
        this.audit = audit;
    }

    /** A request that ends in a status word has cost nothing and left no record, save for FAULT. */
    void run(Slot slot, byte purse, short length, short blobLength) {
        if (!slot.isWarm()) {
            ISOException.throwIt(Status.SLOT_COLD);
        }
        length -= OVERHEAD;
        byte operation = frame[Frame.OPERATION];
        if (length < 0 || operation <= 0 || operation >= TRAITS.length) {
            ISOException.throwIt(Status.BAD_REQUEST);
        }
        byte traits = TRAITS[operation];
        short bodyLength = fetchObject(slot.terms, traits, blobLength);
        authenticate(slot, traits, length);
        byte ruling = authorise(slot, operation, traits);
        if ((byte) (blob[Blob.FLAGS] & Creation.METERING) != 0
                && ruling == Outcome.OK && (byte) (traits & USE) != 0) {
            purses.spend(purse, slot);
        }
        audit.record();
        try {
            if (ruling != Outcome.OK) {
                UserException.throwIt(ruling);
            }
            perform(slot, operation, length, bodyLength);
        } catch (UserException refusal) {
            audit.markRefused();
            short padding = RESULT_SIZES[operation];
            Bytes.zero(frame, RESULT, padding);
            answers.reply(slot, Effect.REFUSED, (byte) refusal.getReason(), padding);
        }
    }

    /**
     * Leaves the object open in the blob buffer. Its owner comes from the slot and its id from the
     * request, so a blob or a warm key of anything else is refused.
     */
    private short fetchObject(byte[] terms, byte traits, short blobLength) {
        Util.arrayCopyNonAtomic(frame, Frame.OBJECT, blob, Blob.OBJECT, Size.OBJECT);
        Util.arrayCopyNonAtomic(terms, Slot.TENANT, blob, Blob.TENANT, Size.TENANT);
        if ((byte) (traits & (CREATES | WARM_KEY)) == 0) {
            if (answers.end() > LAST_START) {
                ISOException.throwIt(Status.NO_ROOM);
            }
            return sealer.openObject(blobLength);
        }
        // These have long answers, so they must come first in their command.
        Require.that(answers.count() == 0, Status.NO_ROOM);
        if ((byte) (traits & WARM_KEY) != 0) {
            return key.recallHead();
        }
        Bytes.zero(blob, Blob.HEADER, (short) (Blob.SIZE - Blob.HEADER));
        return 0;
    }

    private void authenticate(Slot slot, byte traits, short length) {
        Util.arrayCopyNonAtomic(frame, Frame.ARRIVAL, frame, Frame.NONCE, Size.NONCE);
        frame[Frame.PROTOCOL] = Frame.PROTOCOL_VERSION;
        Util.arrayCopyNonAtomic(slot.terms, Slot.TENANT, frame, Frame.TENANT,
                (short) (Size.TENANT + Size.GENERATION));
        // The instance is not sent. A request meant for another one fails its tag.
        if ((byte) (traits & ANY_INSTANCE) == 0) {
            Util.arrayCopyNonAtomic(blob, Blob.INSTANCE, frame, Frame.INSTANCE, Size.INSTANCE);
        } else {
            Bytes.zero(frame, Frame.INSTANCE, Size.INSTANCE);
        }
        Util.arrayCopyNonAtomic(frame, (short) (Frame.PAYLOAD + length),
                frame, Frame.REQUEST_TAG, Size.TAG);
        if (!slot.ccm.open(Direction.REQUEST, length)) {
            ISOException.throwIt(Status.BAD_REQUEST);
        }
    }

    private byte authorise(Slot slot, byte operation, byte traits) {
        if (!slot.allows(RIGHTS[operation])) {
            return Outcome.FORBIDDEN;
        }
        if (Bytes.less(slot.terms, Slot.GENERATION, blob, Blob.GENERATION, Size.GENERATION)) {
            return Outcome.NEWER_GENERATION;
        }
        boolean lasting = (byte) (blob[Blob.EXPIRY] | blob[Blob.EXPIRY + 1]
                | blob[Blob.EXPIRY + 2] | blob[Blob.EXPIRY + 3]) == 0;
        return lasting || (byte) (traits & USE) == 0
                || Bytes.less(frame, Frame.CLOCK, blob, Blob.EXPIRY, Size.CLOCK)
                ? Outcome.OK : Outcome.EXPIRED;
    }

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
            case Operation.CREATE_TOKEN:
                enrolment.enrol(slot, length);
                break;
            case Operation.GENERATE_KEY:
                keys.generate(slot, length);
                break;
            case Operation.SIGN:
                keys.sign(slot, length);
                break;
            case Operation.PUBLIC_KEY:
                keys.publish(slot);
                break;
            case Operation.DESCRIBE:
                describe(slot, bodyLength);
                break;
            case Operation.DELETE:
                answers.reply(slot, Effect.DELETE, Outcome.OK, (short) 0);
                break;
            default:
                // RESTORE: the card vouches that a client's blob is whole, and its own.
                answers.reply(slot, Effect.RESTORE, Outcome.OK, (short) 0);
                answers.append(blob, Blob.INSTANCE, Size.INSTANCE);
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
        answers.reply(slot, Effect.NONE, Outcome.OK, DESCRIPTION_SIZE);
    }
}
