package cardhive.applet;

import javacard.framework.UserException;
import javacard.framework.Util;

/**
 * Verification, resync and unlock. Every verdict reseals the token and has the same length, so the
 * controller cannot tell one from another by what it sees.
 */
final class Tokens {
    /** The accepted counter, or the seconds to wait. */
    static final short VERDICT_SIZE = Token.COUNTER_SIZE;
    private static final short RESYNC_STEPS = 1000;

    private final byte[] frame;
    private final byte[] blob;
    private final Sealer sealer;
    private final Answers answers;
    private final CodeSearch search;
    private final Lockout lockout;

    Tokens(Ram ram, Sealer sealer, Answers answers, Hmac hmac) {
        frame = ram.frame;
        blob = ram.blob;
        this.sealer = sealer;
        this.answers = answers;
        search = new CodeSearch(ram, hmac);
        lockout = new Lockout(ram);
    }

    /** The payload is the code, the floor, the time step for TOTP, and the PIN's digest if needed. */
    void verify(Slot slot, short length, short bodyLength) throws UserException {
        short floor = Frame.PAYLOAD + CodeSearch.CODE_SIZE;
        short pin = afterCounters(floor);
        short pinSize = Token.hasPin(blob) ? Token.PIN_SIZE : 0;
        requirePayload(length, (short) (pin + pinSize));
        short state = Token.state(bodyLength);
        if (isBarred(slot, bodyLength)) {
            return;
        }
        byte wrongPin = Bytes.difference(frame, pin, blob, Token.PIN, pinSize);
        short drift = isTimed() ? Util.getShort(blob, (short) (state + Token.DRIFT)) : 0;
        short window = blob[Token.WINDOW];
        search.start(bodyLength, floor, (short) (floor + Token.COUNTER_SIZE));
        // The expected step comes first, because it is nearly always the one.
        short found = search.find(drift, (short) (drift + window), false, wrongPin);
        if (found == CodeSearch.NOT_FOUND && isTimed()) {
            found = search.find((short) (drift - window), (short) (drift - 1), false, wrongPin);
        }
        if (found != CodeSearch.NOT_FOUND) {
            lockout.clear(state);
        }
        conclude(slot, bodyLength, found);
    }

    /** The payload is two codes, the floor, and the time step for TOTP. */
    void resync(Slot slot, short length, short bodyLength) throws UserException {
        short floor = Frame.PAYLOAD + 2 * CodeSearch.CODE_SIZE;
        requirePayload(length, afterCounters(floor));
        if (isBarred(slot, bodyLength)) {
            return;
        }
        search.start(bodyLength, floor, (short) (floor + Token.COUNTER_SIZE));
        short found = search.find((short) 0, (short) (RESYNC_STEPS + 1), true, (byte) 0);
        if (found == CodeSearch.NOT_FOUND && isTimed()) {
            found = search.find((short) -RESYNC_STEPS, (short) 0, true, (byte) 0);
        }
        // A resync takes no PIN, so it must not give a token's thief fresh guesses at one.
        if (found != CodeSearch.NOT_FOUND && !Token.hasPin(blob)) {
            lockout.clear(Token.state(bodyLength));
        }
        conclude(slot, bodyLength, found);
    }

    /** The payload names the version, so that a recorded unlock clears no later lock. */
    void unlock(Slot slot, short length, short bodyLength) throws UserException {
        requirePayload(length, (short) (Frame.PAYLOAD + Size.VERSION));
        Require.orRefuse(Bytes.equal(frame, Frame.PAYLOAD, blob, Blob.VERSION, Size.VERSION),
                Outcome.WRONG_VERSION);
        lockout.clear(Token.state(bodyLength));
        update(slot, bodyLength, Outcome.OK, (short) 0);
    }

    private boolean isTimed() {
        return blob[Blob.TYPE] == ObjectType.TOTP;
    }

    private short afterCounters(short floor) {
        return (short) (floor + (isTimed() ? (short) (2 * Token.COUNTER_SIZE) : Token.COUNTER_SIZE));
    }

    private void requirePayload(short length, short end) throws UserException {
        Require.orRefuse(Token.isToken(blob[Blob.TYPE]), Outcome.WRONG_USAGE);
        Require.orRefuse(length == (short) (end - Frame.PAYLOAD), Outcome.INVALID);
    }

    /** Answers for a token that is locked or backing off, without a look at the code. */
    private boolean isBarred(Slot slot, short bodyLength) {
        short state = Token.state(bodyLength);
        if (lockout.isLocked(state)) {
            refuse(slot, bodyLength, Outcome.LOCKED, (short) 0);
            return true;
        }
        short wait = lockout.secondsToWait(state);
        if (wait > 0) {
            refuse(slot, bodyLength, Outcome.BACKOFF, wait);
        }
        return wait > 0;
    }

    private void conclude(Slot slot, short bodyLength, short found) {
        short state = Token.state(bodyLength);
        if (found == CodeSearch.NOT_FOUND) {
            lockout.countFailure(state);
            refuse(slot, bodyLength, Outcome.WRONG_CODE, (short) 0);
            return;
        }
        short next = (short) (state + Token.NEXT);
        Bytes.copy(frame, CodeSearch.CANDIDATE, blob, next, Token.WIDE_COUNTER_SIZE);
        Bytes.add(blob, next, Token.WIDE_COUNTER_SIZE, (short) 1);
        if (isTimed() && Token.isDrift(found)) {
            Util.setShort(blob, (short) (state + Token.DRIFT), found);
        }
        Bytes.copy(frame, (short) (CodeSearch.CANDIDATE + 1), frame, Requests.RESULT, VERDICT_SIZE);
        update(slot, bodyLength, Outcome.OK, VERDICT_SIZE);
    }

    private void refuse(Slot slot, short bodyLength, byte outcome, short wait) {
        Bytes.zero(frame, Requests.RESULT, VERDICT_SIZE);
        Util.setShort(frame, (short) (Requests.RESULT + VERDICT_SIZE - 2), wait);
        update(slot, bodyLength, outcome, VERDICT_SIZE);
    }

    private void update(Slot slot, short bodyLength, byte outcome, short resultLength) {
        Bytes.add(blob, Blob.VERSION, Size.VERSION, (short) 1);
        short end = (short) (Blob.HEADER + sealer.sealObjectWithState(bodyLength));
        answers.reply(slot, Effect.UPDATE, outcome, resultLength);
        answers.append(blob, (short) (end - Answers.TAIL_SIZE), Answers.TAIL_SIZE);
    }
}
