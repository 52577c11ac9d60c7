package cardhive.applet;

/** Looks for the counter that yields a code, on the token that is open in the blob buffer. */
final class CodeSearch {
    static final short NOT_FOUND = (short) 0x8000;
    /** A code travels as four base-100 digits, the most significant first. */
    static final short CODE_SIZE = 4;

    /** Wide counters in the frame. A first byte other than zero means out of range. */
    static final short CANDIDATE = Frame.WORK;
    private static final short LOWEST = CANDIDATE + Token.WIDE_COUNTER_SIZE;
    private static final short ORIGIN = LOWEST + Token.WIDE_COUNTER_SIZE;

    private final Hmac hmac;
    private final byte[] frame;
    private final byte[] blob;

    CodeSearch(Ram ram, Hmac hmac) {
        this.hmac = hmac;
        frame = ram.frame;
        blob = ram.blob;
    }

    /**
     * No counter counts that is below the blob's next one or below the client's floor, so an old
     * blob revives no code. Offsets count from the time step for TOTP, and from that limit for HOTP.
     */
    void start(short bodyLength, short floorAt, short stepAt) {
        short next = (short) (Token.state(bodyLength) + Token.NEXT);
        widen(floorAt, LOWEST);
        if (Bytes.less(frame, LOWEST, blob, next, Token.WIDE_COUNTER_SIZE)) {
            Bytes.copy(blob, next, frame, LOWEST, Token.WIDE_COUNTER_SIZE);
        }
        if (blob[Blob.TYPE] == ObjectType.TOTP) {
            widen(stepAt, ORIGIN);
        } else {
            Bytes.copy(frame, LOWEST, frame, ORIGIN, Token.WIDE_COUNTER_SIZE);
        }
        hmac.start(Token.hash(blob), blob, Token.key(blob), Token.keyLength(blob, bodyLength));
    }

    private void widen(short from, short to) {
        frame[to] = 0;
        Bytes.copy(frame, from, frame, (short) (to + 1), Token.COUNTER_SIZE);
    }

    /**
     * Tries the offsets from {@code first} to {@code last} for the code that starts the payload, or
     * for the two that start it to come in a row. Returns the offset of the last code, whose counter
     * is left at {@link #CANDIDATE}. Nothing matches unless {@code veto} is zero: a wrong PIN takes
     * the same path and the same time as a wrong code.
     */
    short find(short first, short last, boolean pair, byte veto) {
        Bytes.copy(frame, ORIGIN, frame, CANDIDATE, Token.WIDE_COUNTER_SIZE);
        Bytes.add(frame, CANDIDATE, Token.WIDE_COUNTER_SIZE, first);
        byte hash = Token.hash(blob);
        boolean open = false;
        short before = 1;
        for (short offset = first; offset <= last; offset++) {
            open = frame[CANDIDATE] == 0
                    && (open || !Bytes.less(frame, CANDIDATE, frame, LOWEST, Token.WIDE_COUNTER_SIZE));
            if (open) {
                short value = hmac.truncated(hash, frame, (short) (CANDIDATE + 1));
                short miss = difference(value, Frame.PAYLOAD);
                if (pair) {
                    short firstMiss = miss;
                    miss = (short) (before | difference(value, (short) (Frame.PAYLOAD + CODE_SIZE)));
                    before = firstMiss;
                }
                if ((short) (miss | veto) == 0) {
                    return offset;
                }
            }
            Bytes.add(frame, CANDIDATE, Token.WIDE_COUNTER_SIZE, (short) 1);
        }
        return NOT_FOUND;
    }

    /**
     * Zero if a 31-bit value, cut to the token's digits, equals a code. It converts without a branch
     * on the value: in base 100, 2^8 is (2 56), 2^16 is (6 55 36) and 2^24 is (16 77 72 16), and no
     * column's sum overflows a short.
     */
    private short difference(short value, short code) {
        short b3 = (short) (frame[value] & 0x7F);
        short b2 = (short) (frame[++value] & 0xFF);
        short b1 = (short) (frame[++value] & 0xFF);
        short b0 = (short) (frame[++value] & 0xFF);
        short ones = (short) (16 * b3 + 36 * b2 + 56 * b1 + b0);
        short hundreds = (short) (72 * b3 + 55 * b2 + 2 * b1 + (short) (ones / 100));
        short myriads = (short) (77 * b3 + 6 * b2 + (short) (hundreds / 100));
        short millions = (short) (16 * b3 + (short) (myriads / 100));

        byte digits = Token.digits(blob);
        short top = digits == 8 ? (short) 100 : digits == 7 ? (short) 10 : (short) 1;
        short difference = (short) (frame[code] ^ (short) (millions % top));
        difference |= (short) (frame[++code] ^ (short) (myriads % 100));
        difference |= (short) (frame[++code] ^ (short) (hundreds % 100));
        difference |= (short) (frame[++code] ^ (short) (ones % 100));
        return difference;
    }
}
