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
    /** A part follows the head that it belongs to. */
    private static final short PART =
            ADDRESS_SIZE + Blob.HEADER_SIZE + Size.BLOCK + KeyType.SECRET_SIZE + Size.TAG;

    private final Ram ram;
    private final byte[] io;
    private final byte[] blob;
    private final Sealer sealer;
    private final Hive hive;
    private final Envelope envelope;

    Resealer(Ram ram, Sealer sealer, Hive hive, Envelope envelope) {
        this.ram = ram;
        io = ram.io;
        blob = ram.blob;
        this.sealer = sealer;
        this.hive = hive;
        this.envelope = envelope;
    }

    short reseal(byte what, short length) {
        if (what == ObjectType.CONTEXT) {
            return resealContext(length);
        }
        return what == OBJECT ? resealObject(length) : resealPart(what, length);
    }

    /** Turns a part that a client sealed under its key's secret into one that the hive sealed. */
    short importPart(byte part, short length, Slot lent) {
        short size = openHead(part, length);
        Require.that(length == (short) (PART + size + Size.TAG)
                && (byte) (blob[Blob.FLAGS] & Flag.IMPORTED) != 0, Status.BAD_BLOB);
        Bytes.copy(io, PART, io, Frame.PAYLOAD, (short) (size + Size.TAG));
        // The key seals one message for each part, so the rest of the nonce and data are zeros.
        Bytes.zero(io, (short) 0, Frame.PAYLOAD);
        io[Frame.NONCE] = part;
        Bytes.copy(blob, KeyType.SECRET, ram.scratch, (short) 0, KeyType.SECRET_SIZE);
        envelope.borrow(lent);
        boolean whole = lent.ccm.open(io, Direction.KEY_PART, size);
        envelope.giveBack(lent);
        Require.that(whole && (blob[Blob.TYPE] != ObjectType.P256
                || Scalars.isValid(io, KeyParts.FIRST, ram.frame)), Status.BAD_BLOB);
        return sealer.sealPart(blob, part, size);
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

    private short resealPart(byte part, short length) {
        short size = openHead(part, length);
        Require.that(length == (short) (PART + Sealer.sealedSize(size)), Status.BAD_BLOB);
        Bytes.copy(io, PART, io, Blob.BODY, Sealer.sealedSize(size));
        Require.that(sealer.openPart(blob, part, size), Status.BAD_BLOB);
        blob[Blob.KEY_VERSION] = hive.keyVersion();
        return sealer.sealPart(blob, part, size);
    }

    /** Returns the size of the part's numbers. */
    private short openHead(byte part, short length) {
        Require.that(length > PART, Status.BAD_BLOB);
        open(PART);
        return KeyType.partSize(blob[Blob.TYPE], part);
    }

    private short open(short length) {
        Require.that(length <= Blob.SIZE - Blob.OBJECT, Status.BAD_BLOB);
        Bytes.copy(io, (short) 0, blob, Blob.OBJECT, length);
        return sealer.openObject((short) (length - ADDRESS_SIZE));
    }
}
