package baseline;

import javacard.framework.APDU;
import javacard.framework.Applet;
import javacard.framework.ISO7816;
import javacard.framework.ISOException;
import javacard.framework.JCSystem;
import javacard.framework.Util;
import javacard.security.KeyBuilder;

/**
 * The HOTP verification of the CryptoHive paper, step by step as its Table 2 lists it. It is for
 * benchmarks only, and protects nothing: anyone can set its keys.
 */
public final class BaselineApplet extends Applet {
    private static final byte SET_KEYS = 1;
    private static final byte VERIFY = 2;

    /** The state's two keys, the channel's two keys, and the server's id. */
    private static final short CONTEXT = ISO7816.OFFSET_CDATA;
    private static final short CONTEXT_SIZE = 80;
    private static final short CHANNEL_KEYS = CONTEXT + 2 * Wrapper.KEY;
    private static final short SERVER = CHANNEL_KEYS + 2 * Wrapper.KEY;
    private static final short SERVER_SIZE = 16;

    /** The code and a nonce. The verdict takes the place of its first byte. */
    private static final short MESSAGE = CONTEXT + CONTEXT_SIZE + Wrapper.TAG;
    private static final short MESSAGE_SIZE = 16;

    /** The counter, the failures in a row, seven spare bytes, and the HOTP key. */
    private static final short STATE = MESSAGE + MESSAGE_SIZE + Wrapper.TAG;
    private static final short STATE_SIZE = 32;
    private static final short FAILURES = STATE + Hotp.COUNTER;
    private static final short HOTP_KEY = STATE + STATE_SIZE - Hotp.KEY;
    private static final short END = STATE + STATE_SIZE + Wrapper.TAG;

    /** The response takes the place of the context. */
    private static final short REPLY = CONTEXT;
    private static final short NEW_STATE = REPLY + MESSAGE_SIZE + Wrapper.TAG;

    private final Wrapper contexts = new Wrapper(KeyBuilder.TYPE_AES);
    private final Wrapper states = new Wrapper(KeyBuilder.TYPE_AES_TRANSIENT_RESET);
    private final Wrapper channel = new Wrapper(KeyBuilder.TYPE_AES_TRANSIENT_RESET);
    private final Hotp hotp = new Hotp();
    /** Whose keys the engines hold. No server has the id zero. */
    private final byte[] lastServer =
            JCSystem.makeTransientByteArray(SERVER_SIZE, JCSystem.CLEAR_ON_RESET);

    public static void install(byte[] parameters, short at, byte length) {
        new BaselineApplet().register(parameters, (short) (at + 1), parameters[at]);
    }

    @Override
    public boolean select() {
        hotp.wake();
        if (contexts.hasKeys()) {
            contexts.prepareToUnwrap();
        }
        return true;
    }

    @Override
    public void process(APDU apdu) {
        byte[] buffer = apdu.getBuffer();
        if (buffer[ISO7816.OFFSET_INS] == VERIFY) {
            receive(apdu, (short) (END - CONTEXT)); // Step 1
            verify(buffer);
            apdu.setOutgoingAndSend(REPLY, (short) (END - MESSAGE)); // Step 9
        } else if (buffer[ISO7816.OFFSET_INS] == SET_KEYS) {
            receive(apdu, (short) (2 * Wrapper.KEY));
            contexts.setKeys(buffer, ISO7816.OFFSET_CDATA);
            contexts.prepareToUnwrap();
        } else if (!selectingApplet()) {
            ISOException.throwIt(ISO7816.SW_INS_NOT_SUPPORTED);
        }
    }

    private static void receive(APDU apdu, short length) {
        if (apdu.setIncomingAndReceive() != length) {
            ISOException.throwIt(ISO7816.SW_WRONG_LENGTH);
        }
    }

    private void verify(byte[] buffer) {
        contexts.unwrap(buffer, CONTEXT, CONTEXT_SIZE, END); // Step 2
        if (Util.arrayCompare(buffer, SERVER, lastServer, (short) 0, SERVER_SIZE) != 0) {
            prepare(buffer);
        }
        states.unwrap(buffer, STATE, STATE_SIZE, END); // Step 3
        channel.unwrap(buffer, MESSAGE, MESSAGE_SIZE, END); // Step 4
        if (hotp.matches(buffer, HOTP_KEY, STATE, MESSAGE)) { // Steps 5 and 6
            short at = FAILURES;
            buffer[at] = 0;
            do {
                at--;
            } while (++buffer[at] == 0 && at > STATE);
            buffer[MESSAGE] = 1;
        } else {
            buffer[FAILURES]++;
            buffer[MESSAGE] = 0;
        }
        channel.wrap(buffer, MESSAGE, MESSAGE_SIZE, REPLY); // Step 7
        states.wrap(buffer, STATE, STATE_SIZE, NEW_STATE); // Step 8
    }

    /** What a clean call adds to steps 3, 4, 7 and 8: four keys and eight engines. */
    private void prepare(byte[] buffer) {
        states.setKeys(buffer, CONTEXT);
        states.prepareToUnwrap();
        channel.setKeys(buffer, CHANNEL_KEYS);
        channel.prepareToUnwrap();
        channel.prepareToWrap();
        states.prepareToWrap();
        Util.arrayCopyNonAtomic(buffer, SERVER, lastServer, (short) 0, SERVER_SIZE);
    }
}
