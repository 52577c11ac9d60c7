package cardhive.applet;

/**
 * Seals a blob anew under the hive's present keys, and changes nothing else in it. That gives the
 * controller nothing that it did not have, so no tenant has to ask.
 */
final class Resealer {
    /** P1 is this, or the number of a key's part, or a context's type. */
    private static final byte OBJECT = 0;

    /** An object's data starts with its id and its tenant. */
    private static final short ADDRESS_SIZE = Blob.HEADER - Blob.OBJECT;
    private static final short KEY_HEAD_SIZE = Blob.HEADER_SIZE + Size.BLOCK + Size.TAG;
    private static final short PART = ADDRESS_SIZE + KEY_HEAD_SIZE;

    private final byte[] io;
    private final byte[] blob;
    private final byte[] frame;
    private final Sealer sealer;
    private final Hive hive;

    Resealer(Ram ram, Sealer sealer, Hive hive) {
        io = ram.io;
        blob = ram.blob;
        frame = ram.frame;
        this.sealer = sealer;
        this.hive = hive;
    }

    short reseal(byte what, short length) {
        if (what == ObjectType.CONTEXT) {
            return resealContext(length);
        }
        return what == OBJECT ? resealObject(length) : resealPart(what, length);
    }

    private short resealContext(short length) {
        Require.that(length == Slot.CONTEXT_SIZE, Status.BAD_CONTEXT);
        Bytes.copy(io, (short) 0, blob, Blob.TENANT, length);
        sealer.openContext();
        blob[Blob.KEY_VERSION] = hive.keyVersion();
        sealer.sealContext();
        return Bytes.copy(blob, Blob.TENANT, io, (short) 0, length);
    }

    private short resealObject(short length) {
        short bodyLength = open(length);
        blob[Blob.KEY_VERSION] = hive.keyVersion();
        short end = sealer.sealObject(bodyLength);
        return Bytes.copy(blob, Blob.HEADER, io, (short) 0, (short) (end - Blob.HEADER));
    }

    /** The part follows the head that it was sealed with. */
    private short resealPart(byte part, short length) {
        Require.that(KeySlot.isPart(part), Status.WRONG_PARAMETER);
        short size = KeySlot.sealedSize(part);
        Require.that(length == (short) (PART + size), Status.BAD_BLOB);
        open(PART);
        Bytes.copy(io, PART, frame, Blob.BODY, size);
        Require.that(sealer.openPart(blob, frame, part, KeySlot.size(part)), Status.BAD_BLOB);
        blob[Blob.KEY_VERSION] = hive.keyVersion();
        sealer.sealPart(blob, frame, part, KeySlot.size(part));
        return Bytes.copy(frame, Blob.BODY, io, (short) 0, size);
    }

    private short open(short length) {
        Require.that(length <= Blob.SIZE - Blob.OBJECT, Status.BAD_BLOB);
        Bytes.copy(io, (short) 0, blob, Blob.OBJECT, length);
        return sealer.openObject((short) (length - ADDRESS_SIZE));
    }
}
