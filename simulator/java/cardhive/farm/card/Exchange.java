package cardhive.farm.card;

import cardhive.farm.memory.Memory;
import java.io.ByteArrayOutputStream;
import java.util.Arrays;
import javacard.framework.APDU;
import javacard.framework.APDUException;

/** One command and its response, moved through the APDU buffer a block at a time. */
public final class Exchange {
    private final Command command;
    private final byte[] buffer;
    private final int blockBytes;
    private final ByteArrayOutputStream response = new ByteArrayOutputStream();
    private byte state = APDU.STATE_INITIAL;
    private int received;
    private int unsent;

    Exchange(Command command, byte[] buffer, int blockBytes) {
        this.command = command;
        this.buffer = buffer;
        this.blockBytes = blockBytes;
        Arrays.fill(buffer, (byte) 0);
        int header = Math.min(command.dataOffset(), command.bytes().length);
        System.arraycopy(command.bytes(), 0, buffer, 0, header);
    }

    public byte[] buffer() {
        return buffer;
    }

    public byte state() {
        return state;
    }

    public short incomingLength() {
        requireIncoming();
        return (short) command.lc();
    }

    public short dataOffset() {
        requireIncoming();
        return (short) command.dataOffset();
    }

    public short startReceiving() {
        require(state == APDU.STATE_INITIAL, APDUException.ILLEGAL_USE);
        state = APDU.STATE_PARTIAL_INCOMING;
        return receive(dataOffset());
    }

    public short receive(short offset) {
        requireIncoming();
        int length = Math.min(command.lc() - received, blockBytes);
        require(offset >= 0 && offset + length <= buffer.length, APDUException.BUFFER_BOUNDS);
        if (length > 0) {
            System.arraycopy(
                    command.bytes(), command.dataOffset() + received, buffer, offset, length);
            received += length;
        }
        state = received < command.lc() ? APDU.STATE_PARTIAL_INCOMING : APDU.STATE_FULL_INCOMING;
        return (short) length;
    }

    public short startSending() {
        require(state < APDU.STATE_OUTGOING, APDUException.ILLEGAL_USE);
        state = APDU.STATE_OUTGOING;
        return (short) command.le();
    }

    public void announce(short length) {
        require(state == APDU.STATE_OUTGOING, APDUException.ILLEGAL_USE);
        require(length >= 0 && (command.extended() || length <= 256), APDUException.BAD_LENGTH);
        state = APDU.STATE_OUTGOING_LENGTH_KNOWN;
        unsent = length;
    }

    public void sendFromBuffer(short offset, short length) {
        require(offset >= 0 && length >= 0 && offset + length <= buffer.length,
                APDUException.BUFFER_BOUNDS);
        send(buffer, offset, length);
    }

    public void send(byte[] data, short offset, short length) {
        require(state >= APDU.STATE_OUTGOING_LENGTH_KNOWN && length <= unsent,
                APDUException.ILLEGAL_USE);
        Memory.checkBounds(data, offset, length);
        response.write(data, offset, length);
        unsent -= length;
        state = unsent > 0 ? APDU.STATE_PARTIAL_OUTGOING : APDU.STATE_FULL_OUTGOING;
    }

    /** The response APDU. An error, unlike a warning, drops the data. */
    byte[] finish(short status) {
        int sw1 = status >> 8 & 0xFF;
        if (sw1 >= 0x64 && sw1 <= 0x6F) {
            response.reset();
        }
        response.writeBytes(statusOnly(status));
        return response.toByteArray();
    }

    static byte[] statusOnly(short status) {
        return new byte[] {(byte) (status >> 8), (byte) status};
    }

    private void requireIncoming() {
        require(state == APDU.STATE_PARTIAL_INCOMING || state == APDU.STATE_FULL_INCOMING,
                APDUException.ILLEGAL_USE);
    }

    private static void require(boolean condition, short reason) {
        if (!condition) {
            APDUException.throwIt(reason);
        }
    }
}
