package cardhive.applet;

import javacard.framework.APDU;
import javacard.framework.ISO7816;
import javacard.framework.ISOException;

/**
 * Carries long commands and responses over any link: by extended APDUs, or by command chaining and
 * GET RESPONSE. A new command ends an unfinished response, and one of another instruction or P1 an
 * unfinished chain.
 */
final class Transport {
    private static final byte CLA = (byte) 0x80;
    private static final byte CLA_CHAINING = 0x10;
    private static final short SHORT_RESPONSE_SIZE = 256;

    /** The instruction and P1 of the open chain, or zero. */
    private static final short CHAIN = 0;
    /** The length of the command's data so far, and afterwards of the response. */
    private static final short LENGTH = 1;
    private static final short UNSENT = 2;

    private final short[] state = Ram.shorts((short) 3);
    private final byte[] io;

    Transport(Ram ram) {
        io = ram.io;
    }

    void reset() {
        state[CHAIN] = 0;
        state[LENGTH] = 0;
        state[UNSENT] = 0;
    }

    /** Checks the header, and says whether this APDU starts a command. */
    boolean starts(byte[] header) {
        byte cla = header[ISO7816.OFFSET_CLA];
        if ((byte) (cla & ~CLA_CHAINING) != CLA) {
            ISOException.throwIt(Status.UNKNOWN_CLASS);
        }
        byte instruction = header[ISO7816.OFFSET_INS];
        if (header[ISO7816.OFFSET_P2] != 0 && instruction != Instruction.EXECUTE) {
            ISOException.throwIt(Status.WRONG_PARAMETER);
        }
        short command = (short) (instruction << 8 | header[ISO7816.OFFSET_P1] & 0xFF);
        boolean starts = command != state[CHAIN] || command == 0;
        if (starts) {
            reset();
        }
        state[CHAIN] = cla == CLA ? 0 : command;
        return starts;
    }

    boolean awaitsMore() {
        return state[CHAIN] != 0;
    }

    /**
     * Passes the APDU's data to the batch as it comes, or without a batch collects it in io.
     * Returns whether the APDU was an extended one.
     */
    boolean receive(APDU apdu, byte[] buffer, Batch batch) {
        short received = apdu.setIncomingAndReceive();
        short at = apdu.getOffsetCdata();
        short left = apdu.getIncomingLength();
        while (received > 0) {
            if (batch != null) {
                batch.feed(buffer, at, (short) (at + received));
            } else {
                Require.that(received <= (short) (Ram.IO_SIZE - state[LENGTH]),
                        Status.WRONG_LENGTH);
                state[LENGTH] = Bytes.copy(buffer, at, io, state[LENGTH], received);
            }
            left -= received;
            received = left > 0 ? apdu.receiveBytes(at) : 0;
        }
        if (left != 0) {
            ISOException.throwIt(Status.WRONG_LENGTH);
        }
        return at == ISO7816.OFFSET_EXT_CDATA;
    }

    short collected() {
        return state[LENGTH];
    }

    /** Starts to send the first {@code length} bytes of io. Returns the status word. */
    short respond(APDU apdu, short length, boolean extended) {
        state[LENGTH] = length;
        state[UNSENT] = length;
        return length == 0 ? ISO7816.SW_NO_ERROR : send(apdu, extended);
    }

    short respondFurther(APDU apdu) {
        Require.that(state[UNSENT] > 0, Status.WRONG_STATE);
        return send(apdu, false);
    }

    private short send(APDU apdu, boolean extended) {
        short unsent = state[UNSENT];
        short count = apdu.setOutgoing();
        if (extended) {
            count = unsent;
        } else if (count <= 0 || count > SHORT_RESPONSE_SIZE) {
            count = SHORT_RESPONSE_SIZE;
        }
        if (count > unsent) {
            count = unsent;
        }
        apdu.setOutgoingLength(count);
        apdu.sendBytesLong(io, (short) (state[LENGTH] - unsent), count);
        unsent -= count;
        state[UNSENT] = unsent;
        if (unsent == 0) {
            return ISO7816.SW_NO_ERROR;
        }
        return (short) (ISO7816.SW_BYTES_REMAINING_00
                | (unsent < SHORT_RESPONSE_SIZE ? unsent : 0));
    }
}
