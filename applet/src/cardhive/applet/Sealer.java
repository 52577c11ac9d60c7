package cardhive.applet;

import javacard.framework.Util;
import javacard.security.RandomData;
import javacard.security.Signature;
import javacardx.crypto.Cipher;

/**
 * Seals and opens blobs: AES-CBC, then CBC-MAC, under hive-wide keys.
 *
 * <p>The engines are initialised once, so the IV is always zero. Instead, each chain starts with a
 * block that holds at least 64 bits of the card's own randomness, and its ciphertext is the IV of
 * the rest. The MAC's first block holds the length, which makes CBC-MAC safe for any length.
 */
final class Sealer {
    private static final byte OBJECT = 1;
    private static final byte CONTEXT = 2;
    private static final byte KEY_PART = 3;
    private static final byte VOUCHER = 4;
    private static final byte KNOWN_FLAGS = Flag.PIN | Flag.METERED | Flag.OWN_ACCOUNT;

    private final Cipher encryptor = Cipher.getInstance(Cipher.ALG_AES_BLOCK_128_CBC_NOPAD, false);
    private final Cipher decryptor = Cipher.getInstance(Cipher.ALG_AES_BLOCK_128_CBC_NOPAD, false);
    private final Signature mac = Signature.getInstance(Signature.ALG_AES_MAC_128_NOPAD, false);
    private final RandomData random;
    private final Hive hive;
    private final byte[] blob;
    private final byte[] scratch;

    Sealer(Ram ram, RandomData random, Hive hive) {
        this.random = random;
        this.hive = hive;
        blob = ram.blob;
        scratch = ram.scratch;
    }

    /** Call on a member before the first use, and after each reset. */
    void wake() {
        encryptor.init(hive.blobCipherKey, Cipher.MODE_ENCRYPT);
        decryptor.init(hive.blobCipherKey, Cipher.MODE_DECRYPT);
        mac.init(hive.blobMacKey, Signature.MODE_SIGN);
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
        seal(blob, CONTEXT, (byte) 0, Size.BLOCK);
    }

    void openContext() {
        Bytes.zero(blob, Blob.OBJECT, Size.OBJECT);
        Require.that(open(blob, CONTEXT, (byte) 0, Size.BLOCK), Status.BAD_CONTEXT);
        requireKnownFormat();
    }

    /** Seals a body that never changes. It starts with the instance. Returns the blob's length. */
    short sealObject(short bodyLength) {
        seal(blob, OBJECT, (byte) 0, bodyLength);
        return (short) (Blob.HEADER_SIZE + bodyLength + Size.TAG);
    }

    /**
     * Seals a body whose last two blocks are a random one and a state. They form a chain of their
     * own, so that an update changes nothing but them, the version and the MAC.
     */
    short sealObjectWithState(short bodyLength) {
        short fixedLength = (short) (bodyLength - 2 * Size.BLOCK);
        encryptor.doFinal(blob, Blob.BODY, fixedLength, blob, Blob.BODY);
        encryptFresh(blob, (short) (Blob.BODY + fixedLength), Size.BLOCK);
        authenticate(blob, OBJECT, (byte) 0, bodyLength, blob, (short) (Blob.BODY + bodyLength));
        return (short) (Blob.HEADER_SIZE + bodyLength + Size.TAG);
    }

    /** Opens a blob whose tenant and object the caller has filled in. Returns the body's length. */
    short openObject(short length) {
        short bodyLength = (short) (length - Blob.HEADER_SIZE - Size.TAG);
        Require.that(bodyLength > 0 && bodyLength == Bytes.wholeBlocks(bodyLength), Status.BAD_BLOB);
        Require.that(open(blob, OBJECT, (byte) 0, bodyLength), Status.BAD_BLOB);
        requireKnownFormat();
        return bodyLength;
    }

    /** Seals {@code length} bytes that follow a block left free at the start of the body. */
    void sealPart(byte[] buffer, byte part, short length) {
        encryptFresh(buffer, Blob.BODY, length);
        length += Size.BLOCK;
        authenticate(buffer, KEY_PART, part, length, buffer, (short) (Blob.BODY + length));
    }

    boolean openPart(byte[] buffer, byte part, short length) {
        return open(buffer, KEY_PART, part, (short) (Size.BLOCK + length));
    }

    /** Puts a MAC after a body in the blob buffer, which stays in the clear. */
    void signVoucher(short length) {
        authenticate(blob, VOUCHER, (byte) 0, length, blob, (short) (Blob.BODY + length));
    }

    boolean isVoucher(short length) {
        return isAuthentic(blob, VOUCHER, (byte) 0, length);
    }

    private void requireKnownFormat() {
        Require.that(blob[Blob.FORMAT] == Blob.FORMAT_VERSION
                && blob[Blob.KEY_VERSION] == hive.keyVersion()
                && (byte) (blob[Blob.FLAGS] & ~KNOWN_FLAGS) == 0, Status.UNKNOWN_FORMAT);
    }

    private void encryptFresh(byte[] buffer, short at, short length) {
        random.generateData(buffer, at, Size.BLOCK);
        encryptor.doFinal(buffer, at, (short) (Size.BLOCK + length), buffer, at);
    }

    private void seal(byte[] buffer, byte kind, byte part, short length) {
        encryptor.doFinal(buffer, Blob.BODY, length, buffer, Blob.BODY);
        authenticate(buffer, kind, part, length, buffer, (short) (Blob.BODY + length));
    }

    /** One pass decrypts both chains: only the random block between them comes out garbled. */
    private boolean open(byte[] buffer, byte kind, byte part, short length) {
        if (!isAuthentic(buffer, kind, part, length)) {
            return false;
        }
        decryptor.doFinal(buffer, Blob.BODY, length, buffer, Blob.BODY);
        return true;
    }

    private boolean isAuthentic(byte[] buffer, byte kind, byte part, short length) {
        authenticate(buffer, kind, part, length, scratch, (short) 0);
        short macAt = (short) (Blob.BODY + length);
        return Bytes.difference(scratch, (short) 0, buffer, macAt, Size.TAG) == 0;
    }

    private void authenticate(
            byte[] buffer, byte kind, byte part, short length, byte[] out, short outAt) {
        buffer[Blob.KIND] = kind;
        buffer[Blob.PART] = part;
        Util.setShort(buffer, Blob.BODY_LENGTH, length);
        mac.sign(buffer, (short) 0, (short) (Blob.BODY + length), out, outAt);
    }
}
