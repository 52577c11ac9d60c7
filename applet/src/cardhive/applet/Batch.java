package cardhive.applet;

import javacard.framework.ISOException;

/**
 * Reads the fields of EXECUTE as they arrive, and runs each request once it is whole. So a batch
 * needs RAM for one request only, however the link cuts it up. A field starts with two bytes: four
 * bits of kind and twelve of length.
 */
final class Batch {
    private static final short SLOT = 0;
    private static final short HEAD = 1;
    /** The bytes of this field seen so far, counting its head. */
    private static final short SEEN = 2;
    private static final short BLOB_LENGTH = 3;
    private static final short PURSE = 4;
    private static final short HEAD_SIZE = 2;

    final Slots slots;
    private final short[] state = Ram.shorts((short) 5);
    private final Ram ram;
    private final Sealer sealer;
    private final KeySlot key;
    private final Requests requests;
    private final Answers answers;
    private final Audit audit;

    /** Make this last: its slots take the RAM that is left. */
    Batch(Ram ram, Sealer sealer, KeySlot key, Requests requests, Answers answers, Audit audit) {
        this.ram = ram;
        this.sealer = sealer;
        this.key = key;
        this.requests = requests;
        this.answers = answers;
        this.audit = audit;
        slots = new Slots(ram);
    }

    void start(byte slot, byte purse) {
        slots.get(slot);
        state[SLOT] = slot;
        state[PURSE] = purse;
        state[SEEN] = 0;
        state[BLOB_LENGTH] = 0;
        answers.start();
        audit.startCommand();
    }

    void feed(byte[] data, short at, short length) {
        for (short end = (short) (at + length); at < end; ) {
            if (state[SEEN] < HEAD_SIZE) {
                state[HEAD] = (short) (state[HEAD] << 8 | data[at++] & 0xFF);
                if (++state[SEEN] < HEAD_SIZE) {
                    continue;
                }
            }
            byte kind = (byte) (state[HEAD] >> 12);
            short size = (short) (state[HEAD] & 0x0FFF);
            short have = (short) (state[SEEN] - HEAD_SIZE);
            short taken = (short) (size - have);
            if (taken > (short) (end - at)) {
                taken = (short) (end - at);
            }
            // An oversized field is dropped, and is then refused as if it were empty.
            short place = place(kind);
            boolean fits = size <= (short) (limit(kind) - place);
            if (fits) {
                Bytes.copy(data, at, buffer(kind), (short) (place + have), taken);
            }
            at += taken;
            state[SEEN] += taken;
            if ((short) (have + taken) == size) {
                state[SEEN] = 0;
                take(kind, fits ? size : 0);
            }
        }
    }

    short finish() {
        Require.that(state[SEEN] == 0, Status.WRONG_LENGTH);
        audit.endCommand(slots.get((byte) state[SLOT]));
        return answers.end();
    }

    private static boolean usesFrame(byte kind) {
        return kind == Field.REQUEST || kind == Field.KEY_PART;
    }

    private byte[] buffer(byte kind) {
        return usesFrame(kind) ? ram.frame : ram.blob;
    }

    private static short limit(byte kind) {
        return usesFrame(kind) ? Frame.REQUEST_TAG : Blob.SIZE;
    }

    private static short place(byte kind) {
        switch (kind) {
            case Field.CONTEXT:
                return Blob.TENANT;
            case Field.BLOB:
                return Blob.HEADER;
            case Field.KEY_HEAD:
                return Blob.HEADER - Size.OBJECT;
            case Field.KEY_PART:
                return Blob.BODY;
            case Field.REQUEST:
                return Frame.ARRIVAL;
            default:
                ISOException.throwIt(Status.MALFORMED);
                return 0;
        }
    }

    private void take(byte kind, short length) {
        Slot slot = slots.get((byte) state[SLOT]);
        short blobLength = state[BLOB_LENGTH];
        state[BLOB_LENGTH] = 0;
        if (kind == Field.CONTEXT) {
            Require.that(answers.count() == 0, Status.MALFORMED);
            slot.drop();
            Require.that(length == Slot.CONTEXT_SIZE, Status.BAD_CONTEXT);
            sealer.openContext();
            slot.load(ram.blob);
        } else if (kind == Field.BLOB) {
            state[BLOB_LENGTH] = length;
            return;
        } else if (kind == Field.REQUEST) {
            answer(slot, length, blobLength);
        } else {
            Require.that(slot.isWarm(), Status.SLOT_COLD);
            if (kind == Field.KEY_HEAD) {
                key.loadHead(slot, length);
            } else {
                key.loadPart(length);
            }
        }
        ram.wipe();
    }

    /** A bad request gets a status word for an answer, and spoils no other. */
    private void answer(Slot slot, short length, short blobLength) {
        Require.that(answers.count() < Answers.MAX_REPLIES, Status.NO_ROOM);
        try {
            requests.run(slot, (byte) state[PURSE], length, blobLength);
        } catch (ISOException refused) {
            answers.fail(refused.getReason());
        }
    }
}
