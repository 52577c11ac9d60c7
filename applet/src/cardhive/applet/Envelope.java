package cardhive.applet;

import javacard.framework.ISOException;
import javacard.framework.UserException;

/**
 * One-time keys, under which secrets enter and leave a card. A stolen channel key does not open
 * them, even in recorded traffic. They are rare, so they borrow a slot's engine to save RAM.
 */
final class Envelope {
    private final Ram ram;
    private final Labels labels;
    private final Curve curve;
    private final Hive hive;

    Envelope(Ram ram, Labels labels, Curve curve, Hive hive) {
        this.ram = ram;
        this.labels = labels;
        this.curve = curve;
        this.hive = hive;
    }

    /** Keys the slot's engine with the start of scratch. */
    void borrow(Slot slot) {
        ram.oneTimeKey.setKey(ram.scratch, (short) 0);
        slot.lend(ram.oneTimeKey);
    }

    void giveBack(Slot slot) {
        ram.oneTimeKey.clearKey();
        slot.reclaim();
    }

    /**
     * Opens a payload made of the client's point and a sealed secret, and returns the length of the
     * secret. It shares the request's associated data, which binds it to the tenant, generation,
     * operation and object. The caller must {@link #giveBack} the slot, whatever happens.
     */
    short open(Slot slot, short length) throws UserException {
        byte[] io = ram.io;
        short sealed = (short) (length - Size.POINT);
        Require.orRefuse(sealed >= Size.TAG, Outcome.INVALID);
        try {
            curve.agree(hive.importing, io, Frame.PAYLOAD);
        } catch (ISOException badPoint) {
            UserException.throwIt(Outcome.INVALID);
        }
        labels.derive(Purpose.ENVELOPE)
                .doFinal(io, Frame.PAYLOAD, Size.POINT, ram.scratch, (short) 0);
        borrow(slot);
        Bytes.copy(io, (short) (Frame.PAYLOAD + Size.POINT), io, Frame.PAYLOAD, sealed);
        length = (short) (sealed - Size.TAG);
        Require.orRefuse(slot.ccm.open(io, Direction.SECRET_IN, length), Outcome.INVALID);
        return length;
    }
}
