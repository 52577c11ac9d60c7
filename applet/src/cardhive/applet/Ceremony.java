package cardhive.applet;

import javacard.security.KeyPair;
import javacard.security.MessageDigest;
import javacard.security.RandomData;
import javacard.security.Signature;

/**
 * How a card comes to hold the hive keys: it makes them, or a member sends them on the custodians'
 * word. Each method finds its data in {@link Ram#io}, and returns the length of its response there.
 */
final class Ceremony {
    private static final byte FIRST_KEY_VERSION = 1;
    /** What custodians sign: the newcomer's keys, and the hash of the CAP they saw installed. */
    private static final short CANDIDATE_SIZE = Identity.KEYS_SIZE + Size.HASH;
    private static final short SEALED_SIZE = Hive.SECRETS_SIZE + Size.TAG;
    private static final short WELCOME_SIZE = Size.POINT + SEALED_SIZE;

    private final Ram ram;
    private final Labels labels;
    private final Curve curve;
    private final RandomData random;
    private final Identity identity;
    private final Hive hive;
    private final Envelope envelope;

    Ceremony(Ram ram, Labels labels, Curve curve, RandomData random, Identity identity, Hive hive,
            Envelope envelope) {
        this.ram = ram;
        this.labels = labels;
        this.curve = curve;
        this.random = random;
        this.identity = identity;
        this.hive = hive;
        this.envelope = envelope;
    }

    /** The data is the manifest's tail: the quorum, the number of custodians, and their keys. */
    short createHive(short length) {
        byte[] io = ram.io;
        Require.that(length <= Ram.IO_SIZE - Manifest.QUORUM, Status.WRONG_LENGTH);
        length = Bytes.copy(io, (short) 0, io, Manifest.QUORUM, length);
        Bytes.zero(io, (short) 0, Manifest.QUORUM);
        io[Manifest.FORMAT] = Manifest.FORMAT_VERSION;
        io[Manifest.KEY_VERSION] = FIRST_KEY_VERSION;
        Manifest.check(io, length);

        hive.generateSecrets(random);
        P256.writePoint(hive.signing, io, Manifest.SIGNING_KEY);
        P256.writePoint(hive.importing, io, Manifest.IMPORT_KEY);
        hive.writeSecrets(ram.frame, Frame.PAYLOAD);
        commitToSecrets(io, Manifest.COMMITMENT);
        hive.setManifest(io, length);
        hive.enter();
        return length;
    }

    short readManifest() {
        return Bytes.copy(hive.manifest.bytes, (short) 0, ram.io, (short) 0, hive.manifest.length());
    }

    /** On a member: checks the custodians' signatures, and returns the newcomer's welcome. */
    short admit(short length, Slot lent) {
        byte[] io = ram.io;
        Require.that(length >= CANDIDATE_SIZE, Status.WRONG_LENGTH);
        requireQuorum(length);

        curve.agreeOnce(io, Size.POINT, io, CANDIDATE_SIZE);
        Bytes.copy(io, CANDIDATE_SIZE, io, (short) 0, Size.POINT);
        startWelcome(lent);
        hive.writeSecrets(ram.frame, Frame.PAYLOAD);
        lent.ccm.seal(Direction.WELCOME, Hive.SECRETS_SIZE);
        envelope.giveBack(lent);
        return Bytes.copy(ram.frame, Frame.PAYLOAD, io, Size.POINT, SEALED_SIZE);
    }

    /** Signatures come in the manifest's order, so that no custodian can count twice. */
    private void requireQuorum(short end) {
        byte[] io = ram.io;
        byte[] manifest = hive.manifest.bytes;
        short signatures = 0;
        byte previous = -1;
        for (short at = CANDIDATE_SIZE; at < end; signatures++) {
            byte index = io[at++];
            Require.that(index > previous && index < manifest[Manifest.COUNT], Status.NO_QUORUM);
            previous = index;
            Signature admission = hive.verify(manifest, Manifest.custodian(index), Purpose.ADMISSION);
            admission.update(manifest, Manifest.SERIAL, (short) 2);
            admission.update(io, (short) 0, CANDIDATE_SIZE);
            at = curve.requireSignature(io, at, end);
        }
        Require.that(signatures >= manifest[Manifest.QUORUM], Status.NO_QUORUM);
    }

    /** On a newcomer, before {@link #join}: a manifest and a welcome do not fit in RAM together. */
    short offerManifest(short length) {
        hive.setManifest(ram.io, length);
        return 0;
    }

    short join(short length, Slot lent) {
        byte[] io = ram.io;
        byte[] manifest = hive.manifest.bytes;
        Require.that(length == WELCOME_SIZE, Status.WRONG_LENGTH);
        Require.that(manifest[Manifest.FORMAT] == Manifest.FORMAT_VERSION, Status.WRONG_STATE);
        // A power cut may have torn the offer.
        Manifest.check(manifest, hive.manifest.length());

        curve.agree(identity.agreement.getPrivate(), io, (short) 0);
        startWelcome(lent);
        Bytes.copy(io, Size.POINT, ram.frame, Frame.PAYLOAD, SEALED_SIZE);
        Require.that(lent.ccm.open(Direction.WELCOME, Hive.SECRETS_SIZE), Status.BAD_WELCOME);
        envelope.giveBack(lent);
        commitToSecrets(io, (short) 0);
        Require.that(Bytes.equal(io, (short) 0, manifest, Manifest.COMMITMENT, Size.HASH),
                Status.BAD_WELCOME);
        hive.readSecrets(ram.frame, Frame.PAYLOAD);
        hive.enter();
        return 0;
    }

    /** Keys a slot from the shared secret, the manifest, and the sender's point at the start of io. */
    private void startWelcome(Slot lent) {
        MessageDigest key = labels.derive(Purpose.WELCOME);
        key.update(hive.manifest.bytes, (short) 0, hive.manifest.length());
        key.doFinal(ram.io, (short) 0, Size.POINT, ram.scratch, (short) 0);
        envelope.borrow(lent);
        // The key seals one message, so the nonce and the associated data can be all zeros.
        Bytes.zero(ram.frame, (short) 0, Frame.PAYLOAD);
    }

    private void commitToSecrets(byte[] out, short at) {
        labels.hash(Purpose.HIVE_KEYS).doFinal(ram.frame, Frame.PAYLOAD, Hive.SECRETS_SIZE, out, at);
    }

    /** Signs a transcript's head as this card and as the hive, which shows that it is a member. */
    short signReceipt(short length) {
        Require.that(length == Size.HASH, Status.WRONG_LENGTH);
        Bytes.copy(ram.io, (short) 0, ram.frame, (short) 0, Size.HASH);
        return writeReceipt(hive.signing, writeReceipt(identity.signing, (short) 0));
    }

    private short writeReceipt(KeyPair keys, short at) {
        Signature receipt = hive.sign(keys, Purpose.RECEIPT);
        receipt.update(identity.id, (short) 0, Size.CARD_ID);
        receipt.update(ram.frame, (short) 0, Size.HASH);
        return curve.writeSignature(ram.io, at);
    }
}
