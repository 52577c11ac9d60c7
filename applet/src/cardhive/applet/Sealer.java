package cardhive.applet;

import javacard.framework.ISOException;
import javacard.security.AESKey;
import javacard.security.RandomData;
import javacard.security.Signature;
import javacardx.crypto.Cipher;

/**
 * Seals and opens blobs: AES-CBC, then CBC-MAC, under hive-wide keys.
 *
 * <p>The engines are initialised only when the key version changes, so the IV is always zero.
 * Instead, each body starts with a block that holds at least 64 bits of the card's own randomness.
 * The MAC's first block holds the length, which makes CBC-MAC safe for any length.
 *
 * <p>A token's state is its last block, so an update changes only that block, the version and the
 * MAC. It is one block under a fixed IV, which shows nothing but whether two states are equal.
 */
final class Sealer {
    private static final byte OBJECT = 1;
    private static final byte CONTEXT = 2;
    private static final byte VOUCHER = 3;
    /** Plus the part's number. */
    private static final byte KEY_PART = 0x10;
    private static final byte KNOWN_FLAGS =
            Flag.PIN | Flag.METERED | Flag.OWN_ACCOUNT | Flag.IMPORTED | Flag.LOOSE;

    private final Cipher encryptor = Cipher.getInstance(Cipher.ALG_AES_BLOCK_128_CBC_NOPAD, false);
    private final Cipher decryptor = Cipher.getInstance(Cipher.ALG_AES_BLOCK_128_CBC_NOPAD, false);
    private final Signature mac = Signature.getInstance(Signature.ALG_AES_MAC_128_NOPAD, false);
    private final Signature check = Signature.getInstance(Signature.ALG_AES_MAC_128_NOPAD, false);
    /** The key version that the engines have. */
    private final byte[] keyed = Ram.bytes((short) 1);
    private final RandomData random;
    private final Hive hive;
    private final byte[] io;
    private final byte[] blob;

    Sealer(Ram ram, RandomData random, Hive hive) {
        this.random = random;
        this.hive = hive;
        io = ram.io;
        blob = ram.blob;
    }

    /** Call on a ready card before the first use, after each reset, and when its keys change. */
    void wake() {
        rekey(hive.keyVersion());
    }

    /** Turns the engines to a key version, and says whether the hive still accepts that one. */
    boolean use(byte version) {
        return version == keyed[0] || rekey(version);
    }

    private boolean rekey(byte version) {
        Root root = hive.rootOf(version);
        if (root == null) {
            return false;
        }
        encryptor.init(root.cipherKey, Cipher.MODE_ENCRYPT);
        decryptor.init(root.cipherKey, Cipher.MODE_DECRYPT);
        mac.init(root.macKey, Signature.MODE_SIGN);
        check.init(root.macKey, Signature.MODE_VERIFY);
        keyed[0] = version;
        return true;
    }

    void startHeader(byte type, byte flags, byte[] generation, short generationAt) {
        Bytes.zero(blob, Blob.HEADER, Blob.HEADER_SIZE);
        blob[Blob.FORMAT] = Blob.FORMAT_VERSION;
        blob[Blob.KEY_VERSION] = hive.keyVersion();
        blob[Blob.TYPE] = type;
        blob[Blob.FLAGS] = flags;
        Bytes.copy(generation, generationAt, blob, Blob.GENERATION, Size.GENERATION);
    }

    /** A context's body is its channel key, which is fresh from this card's ECDH. */
    void sealContext() {
        Bytes.zero(blob, Blob.OBJECT, Size.OBJECT);
        seal(blob, blob[Blob.KEY_VERSION], CONTEXT, Size.BLOCK);
    }

    void openContext() {
        Bytes.zero(blob, Blob.OBJECT, Size.OBJECT);
        openWithHeader(CONTEXT, Size.BLOCK, Status.BAD_CONTEXT);
    }

    /** Seals a body that starts with the instance. Returns the offset after the MAC. */
    short sealObject(short bodyLength) {
        return seal(blob, blob[Blob.KEY_VERSION], OBJECT, bodyLength);
    }

    /** Opens a blob whose tenant and object the caller has filled in. Returns the body's length. */
    short openObject(short length) {
        length -= Blob.HEADER_SIZE + Size.TAG;
        if (length <= 0 || (short) (length & Size.BLOCK - 1) != 0) {
            ISOException.throwIt(Status.BAD_BLOB);
        }
        openWithHeader(OBJECT, length, Status.BAD_BLOB);
        return length;
    }

    /** Of a key's part whose numbers have this length. */
    static short sealedSize(short length) {
        return (short) (Size.BLOCK + length + Size.TAG);
    }

    /** Seals the numbers at {@link KeyParts#FIRST} to the start of io, and returns the length. */
    short sealPart(byte[] head, byte part, short length) {
        address(head);
        random.generateData(io, Blob.BODY, Size.BLOCK);
        seal(io, head[Blob.KEY_VERSION], (byte) (KEY_PART + part), (short) (Size.BLOCK + length));
        return Bytes.copy(io, Blob.BODY, io, (short) 0, sealedSize(length));
    }

    /** Opens the part that lies in io where a blob's body would. */
    boolean openPart(byte[] head, byte part, short length) {
        address(head);
        return open(io, head[Blob.KEY_VERSION], (byte) (KEY_PART + part),
                (short) (Size.BLOCK + length));
    }

    /** In place of a header, a part's MAC covers the head's instance, terms, type and flags. */
    private void address(byte[] head) {
        Bytes.copy(head, (short) 0, io, (short) 0, Blob.HEADER);
        short end = Bytes.copy(head, Blob.BODY, io, Blob.HEADER, (short) (Size.BLOCK - 2));
        Bytes.copy(head, Blob.TYPE, io, end, (short) 2);
    }

    /** On one block, CBC with a zero IV is plain AES. Call {@link #reclaim}, whatever happens. */
    Cipher lend(AESKey key, byte mode) {
        Cipher cipher = mode == Cipher.MODE_ENCRYPT ? encryptor : decryptor;
        cipher.init(key, mode);
        return cipher;
    }

    void reclaim(byte mode) {
        lend(hive.rootOf(keyed[0]).cipherKey, mode);
    }

    /** After {@link #use}: puts a MAC after a body in the blob buffer, which stays in the clear. */
    void signVoucher(short length) {
        short end = label(blob, VOUCHER, length);
        mac.sign(blob, (short) 0, end, blob, end);
    }

    boolean isVoucher(short length) {
        short end = label(blob, VOUCHER, length);
        return check.verify(blob, (short) 0, end, blob, end, Size.TAG);
    }

    private void openWithHeader(byte kind, short length, short ifForged) {
        if (!open(blob, blob[Blob.KEY_VERSION], kind, length)) {
            ISOException.throwIt(ifForged);
        }
        if (blob[Blob.FORMAT] != Blob.FORMAT_VERSION
                || (byte) (blob[Blob.FLAGS] & ~KNOWN_FLAGS) != 0) {
            ISOException.throwIt(Status.UNKNOWN_FORMAT);
        }
    }

    private short seal(byte[] buffer, byte version, byte kind, short length) {
        if (version != keyed[0] && !rekey(version)) {
            ISOException.throwIt(Status.FAULT);
        }
        short end = label(buffer, kind, length);
        encryptor.doFinal(buffer, Blob.BODY, length, buffer, Blob.BODY);
        return (short) (end + mac.sign(buffer, (short) 0, end, buffer, end));
    }

    private boolean open(byte[] buffer, byte version, byte kind, short length) {
        if (version != keyed[0] && !rekey(version)) {
            return false;
        }
        short end = label(buffer, kind, length);
        if (!check.verify(buffer, (short) 0, end, buffer, end, Size.TAG)) {
            return false;
        }
        decryptor.doFinal(buffer, Blob.BODY, length, buffer, Blob.BODY);
        return true;
    }

    /** Fills in what the card itself supplies to the MAC. Returns the offset after the body. */
    private static short label(byte[] buffer, byte kind, short length) {
        buffer[Blob.KIND] = kind;
        buffer[Blob.KIND + 1] = 0;
        buffer[Blob.BODY_LENGTH] = (byte) (length >> 8);
        buffer[Blob.BODY_LENGTH + 1] = (byte) length;
        return (short) (Blob.BODY + length);
    }
}
