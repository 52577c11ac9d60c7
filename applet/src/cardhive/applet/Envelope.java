package cardhive.applet;

import javacard.framework.ISOException;
import javacard.framework.UserException;
import javacard.security.AESKey;

/**
 * One-time keys, under which secrets enter and leave a card. A stolen channel key does not open
 * them, even in recorded traffic. They are rare, so they borrow a slot's engines to save RAM.
 */
final class Envelope {
    private final AESKey key = Slot.newKey();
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

    /** Keys the slot's engines with the start of scratch. */
    void borrow(Slot slot) {
        key.setKey(ram.scratch, (short) 0);
        slot.lend(key);
    }

    void giveBack(Slot slot) {
        key.clearKey();
        slot.reclaim();
    }

    /**
     * Opens a payload made of the client's point and a sealed secret, and returns the length of the
     * secret. It shares the request's associated data, which binds it to the tenant, generation,
     * operation and object. The caller must {@link #giveBack} the slot, whatever happens.
     */
    short open(Slot slot, short length) throws UserException {
        byte[] frame = ram.frame;
        short sealed = (short) (length - Size.POINT);
        Require.orRefuse(sealed >= Size.TAG, Outcome.INVALID);
        try {
            curve.agree(hive.importing, frame, Frame.PAYLOAD);
        } catch (ISOException badPoint) {
            UserException.throwIt(Outcome.INVALID);
        }
        labels.derive(Purpose.ENVELOPE)
                .doFinal(frame, Frame.PAYLOAD, Size.POINT, ram.scratch, (short) 0);
        borrow(slot);
        Bytes.copy(frame, (short) (Frame.PAYLOAD + Size.POINT), frame, Frame.PAYLOAD, sealed);
        length = (short) (sealed - Size.TAG);
        Require.orRefuse(slot.ccm.open(Direction.SECRET_IN, length), Outcome.INVALID);
        return length;
    }
}
