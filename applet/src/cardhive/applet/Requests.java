package cardhive.applet;

import javacard.framework.UserException;

/** Authenticates one request together with its object, checks that it is allowed, and runs it. */
final class Requests {
    private static final short OVERHEAD = Frame.PAYLOAD - Frame.ARRIVAL + Size.TAG;
    /** Where a reply's data starts: after its outcome. */
    static final short RESULT = Frame.PAYLOAD + 1;
    /** The header, the instance, the terms, and a token's state. */
    private static final short DESCRIPTION_SIZE = Blob.SECRET - Blob.HEADER + Size.BLOCK;
    /** Every answer in a batch fits in this, and still leaves room for the other status words. */
    private static final short SMALL_ANSWER_SIZE = 75;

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
        Require.that(slot.isWarm(), Status.SLOT_COLD);
        length -= OVERHEAD;
        byte operation = frame[Frame.OPERATION];
        Require.that(length >= 0 && operation > 0 && operation < RIGHTS.length, Status.BAD_REQUEST);
        requireRoom(operation);
        short bodyLength = fetchObject(slot, operation, blobLength);
        authenticate(slot, operation, length);
        byte ruling = authorise(slot, operation);
        if (ruling == Outcome.OK && isUse(operation) && Creation.isMetered(blob[Blob.FLAGS])) {
            purses.spend(purse, slot);
        }
        audit.record();
        try {
            Require.orRefuse(ruling == Outcome.OK, ruling);
            perform(slot, operation, length, bodyLength);
        } catch (UserException refusal) {
            audit.markRefused();
            short padding = RESULT_SIZES[operation];
            Bytes.zero(frame, RESULT, padding);
            answers.reply(slot, Effect.REFUSED, (byte) refusal.getReason(), padding);
        }
    }

    private static boolean creates(byte operation) {
        return operation == Operation.CREATE_TOKEN || operation == Operation.GENERATE_KEY;
    }

    /** Uses are what credits pay for, and what expiry ends. */
    private static boolean isUse(byte operation) {
        return operation == Operation.VERIFY || operation == Operation.RESYNC
                || operation == Operation.SIGN;
    }

    private static boolean usesWarmKey(byte operation) {
        return operation == Operation.SIGN || operation == Operation.PUBLIC_KEY;
    }

    /** Operations with long answers must come first in their command. */
    private void requireRoom(byte operation) {
        if (creates(operation) || usesWarmKey(operation)) {
            Require.that(answers.count() == 0, Status.NO_ROOM);
        } else {
            Require.that(answers.end() <= Size.NONCE + (Answers.MAX_REPLIES - 1) * SMALL_ANSWER_SIZE,
                    Status.NO_ROOM);
        }
    }

    /**
     * Leaves the object open in the blob buffer. Its owner comes from the slot and its id from the
     * request, so a blob or a warm key of anything else is refused.
     */
    private short fetchObject(Slot slot, byte operation, short blobLength) {
        Bytes.copy(frame, Frame.OBJECT, blob, Blob.OBJECT, Size.OBJECT);
        Bytes.copy(slot.terms, Slot.TENANT, blob, Blob.TENANT, Size.TENANT);
        if (creates(operation)) {
            Bytes.zero(blob, Blob.HEADER, (short) (Blob.SIZE - Blob.HEADER));
            return 0;
        }
        return usesWarmKey(operation) ? key.recallHead() : sealer.openObject(blobLength);
    }

    private void authenticate(Slot slot, byte operation, short length) {
        Bytes.copy(frame, Frame.ARRIVAL, frame, Frame.NONCE, Size.NONCE);
        frame[Frame.PROTOCOL] = Frame.PROTOCOL_VERSION;
        Bytes.copy(slot.terms, Slot.TENANT, frame, Frame.TENANT,
                (short) (Size.TENANT + Size.GENERATION));
        // The instance is not sent. A request meant for another one fails its tag.
        if (operation == Operation.DESCRIBE || operation == Operation.RESTORE) {
            Bytes.zero(frame, Frame.INSTANCE, Size.INSTANCE);
        } else {
            Bytes.copy(blob, Blob.INSTANCE, frame, Frame.INSTANCE, Size.INSTANCE);
        }
        Bytes.copy(frame, (short) (Frame.PAYLOAD + length), frame, Frame.REQUEST_TAG, Size.TAG);
        Require.that(slot.ccm.open(Direction.REQUEST, length), Status.BAD_REQUEST);
    }

    private byte authorise(Slot slot, byte operation) {
        if (!slot.allows(RIGHTS[operation])) {
            return Outcome.FORBIDDEN;
        }
        if (Bytes.less(slot.terms, Slot.GENERATION, blob, Blob.GENERATION, Size.GENERATION)) {
            return Outcome.NEWER_GENERATION;
        }
        boolean live = !isUse(operation) || Bytes.isZero(blob, Blob.EXPIRY, Size.CLOCK)
                || Bytes.less(frame, Frame.CLOCK, blob, Blob.EXPIRY, Size.CLOCK);
        return live ? Outcome.OK : Outcome.EXPIRED;
    }

    private void perform(Slot slot, byte operation, short length, short bodyLength)
            throws UserException {
        switch (operation) {
            case Operation.VERIFY:
                tokens.verify(slot, length, bodyLength);
                break;
            case Operation.RESYNC:
                tokens.resync(slot, length, bodyLength);
                break;
            case Operation.UNLOCK:
                tokens.unlock(slot, length, bodyLength);
                break;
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
                // RESTORE: the card vouches that a blob from the client is whole and the client's own.
                answers.reply(slot, Effect.RESTORE, Outcome.OK, (short) 0);
                answers.append(blob, Blob.INSTANCE, Size.INSTANCE);
        }
    }

    private void describe(Slot slot, short bodyLength) {
        short at = Bytes.copy(blob, Blob.HEADER, frame, RESULT, (short) (Blob.SECRET - Blob.HEADER));
        if (Token.isToken(blob[Blob.TYPE])) {
            Bytes.copy(blob, Token.state(bodyLength), frame, at, Size.BLOCK);
        } else {
            Bytes.zero(frame, at, Size.BLOCK);
        }
        answers.reply(slot, Effect.NONE, Outcome.OK, DESCRIPTION_SIZE);
    }
}
