package cardhive.applet;

import javacard.framework.ISOException;
import javacard.security.MessageDigest;
import javacard.security.PrivateKey;
import javacard.security.RandomData;

/** Checks that the platform does what the applet relies on. It writes no persistent memory. */
final class SelfTest {
    /** How the hashes of nothing begin, and then a parcel of zeros in its third block and tag. */
    private static final byte[] KNOWN_ANSWERS = {
        (byte) 0xDA, 0x39, (byte) 0xA3, (byte) 0xEE,
        (byte) 0xE3, (byte) 0xB0, (byte) 0xC4, 0x42,
        0x38, (byte) 0xB0, 0x60, (byte) 0xA7,
        (byte) 0xCF, (byte) 0x83, (byte) 0xE1, 0x35,
        (byte) 0x9D, (byte) 0xC9, 0x6C, (byte) 0x97,
        (byte) 0x94, 0x7F, (byte) 0xCF, 0x13
    };
    private static final short PARCEL_ANSWERS = 4;
    private static final short ANSWER_SIZE = 4;

    private final Ram ram;
    private final Labels labels;
    private final Curve curve;
    private final RandomData random;
    private final Identity identity;
    private final Hashes hashes;
    private final Envelope envelope;

    SelfTest(Ram ram, Labels labels, Curve curve, RandomData random, Identity identity,
            Hashes hashes, Envelope envelope) {
        this.ram = ram;
        this.labels = labels;
        this.curve = curve;
        this.random = random;
        this.identity = identity;
        this.hashes = hashes;
        this.envelope = envelope;
    }

    /** Leaves io alone, so that it can run before a command whose data is there. */
    void run(Slot lent) {
        for (byte hash = Hash.SHA1; hash <= Hash.SHA512; hash++) {
            checkHash(hash);
        }
        checkCcm(lent);
        checkRandom();
        checkSignature();
        checkPointValidation();
        ram.wipe(Ram.IO_SIZE);
    }

    private static void requireAnswer(byte[] result, short at, short index) {
        Require.that(
                Bytes.equal(result, at, KNOWN_ANSWERS, (short) (index * ANSWER_SIZE), ANSWER_SIZE),
                Status.FAULT);
    }

    void checkHash(byte hash) {
        MessageDigest digest = hashes.get(hash);
        digest.reset();
        digest.doFinal(ram.frame, (short) 0, (short) 0, ram.frame, (short) 0);
        requireAnswer(ram.frame, (short) 0, (short) (hash - Hash.SHA1));
    }

    /** Twice, since all sealing counts on an engine being ready again without an init. */
    void checkCcm(Slot lent) {
        ram.wipe(Ram.IO_SIZE);
        envelope.borrow(lent);
        for (byte round = 0; round < 2; round++) {
            Bytes.zero(ram.frame, (short) 0, Frame.SIZE);
            lent.ccm.seal(ram.frame, Direction.PARCEL, (short) (3 * Size.BLOCK));
        }
        envelope.giveBack(lent);
        requireAnswer(ram.frame, (short) (Frame.PAYLOAD + 2 * Size.BLOCK), PARCEL_ANSWERS);
        requireAnswer(ram.frame, (short) (Frame.PAYLOAD + 3 * Size.BLOCK),
                (short) (PARCEL_ANSWERS + 1));
    }

    void checkRandom() {
        random.generateData(ram.frame, (short) 0, Size.BLOCK);
        random.generateData(ram.frame, Size.BLOCK, Size.BLOCK);
        Require.that(!Bytes.equal(ram.frame, (short) 0, ram.frame, Size.BLOCK, Size.BLOCK),
                Status.FAULT);
    }

    /** The statement is a bare label, which means nothing, and its signature stays on the card. */
    void checkSignature() {
        curve.sign(identity.signing.getPrivate(), Purpose.CARD_ID);
        short end = curve.writeSignature(ram.frame, (short) 0);
        curve.verify(identity.signing.getPublic(), Purpose.CARD_ID);
        curve.requireSignature(ram.frame, (short) 0, end);

        // Tenants' keys sign digests, which not every card can do.
        labels.hash(Purpose.CARD_ID)
                .doFinal(ram.frame, (short) 0, (short) 0, ram.scratch, (short) 0);
        end = curve.signDigest(identity.signing.getPrivate(), ram.frame, (short) 1);
        ram.frame[0] = (byte) end;
        curve.verify(identity.signing.getPublic(), Purpose.CARD_ID);
        curve.requireSignature(ram.frame, (short) 0, ++end);
    }

    /** An ECDH that took points off the curve would leak the import key to any tenant. */
    void checkPointValidation() {
        PrivateKey key = identity.agreement.getPrivate();
        P256.writePoint(identity.agreement, ram.frame, (short) 0);
        curve.agree(key, ram.frame, (short) 0);
        ram.frame[Size.POINT - 1] ^= 1;
        try {
            curve.agree(key, ram.frame, (short) 0);
        } catch (ISOException refused) {
            return;
        }
        ISOException.throwIt(Status.FAULT);
    }
}
