package cardhive.farm.hooks;

import cardhive.farm.card.CardRuntime;
import cardhive.farm.card.Exchange;
import javacard.framework.APDU;
import javacard.framework.ISO7816;

/** jCardSim's APDU object is only a token here: the state is in the card's {@link Exchange}. */
@Replaces(APDU.class)
public final class ApduCalls {
    private ApduCalls() { }

    public static byte[] getBuffer(APDU apdu) { return exchange().buffer(); }
    public static byte[] getCurrentAPDUBuffer() { return exchange().buffer(); }
    public static byte getCurrentState(APDU apdu) { return exchange().state(); }
    public static byte getProtocol() { return APDU.PROTOCOL_T1; }
    public static short getInBlockSize() { return CardRuntime.current().model().blockBytes(); }
    public static short getOutBlockSize() { return getInBlockSize(); }

    public static short setIncomingAndReceive(APDU apdu) { return exchange().startReceiving(); }
    public static short receiveBytes(APDU apdu, short at) { return exchange().receive(at); }
    public static short getIncomingLength(APDU apdu) { return exchange().incomingLength(); }
    public static short getOffsetCdata(APDU apdu) { return exchange().dataOffset(); }

    public static short setOutgoing(APDU apdu) { return exchange().startSending(); }
    public static short setOutgoingNoChaining(APDU apdu) { return exchange().startSending(); }
    public static void setOutgoingLength(APDU apdu, short length) { exchange().announce(length); }

    public static void sendBytes(APDU apdu, short at, short length) {
        exchange().sendFromBuffer(at, length);
    }

    public static void sendBytesLong(APDU apdu, byte[] data, short at, short length) {
        exchange().send(data, at, length);
    }

    public static void setOutgoingAndSend(APDU apdu, short at, short length) {
        setOutgoing(apdu);
        setOutgoingLength(apdu, length);
        sendBytes(apdu, at, length);
    }

    public static APDU getCurrentAPDU() {
        requireCommand();
        return CardRuntime.current().getCurrentAPDU();
    }

    /** A virtual reader waits anyway. */
    public static void waitExtension() {
        requireCommand();
    }

    public static boolean isISOInterindustryCLA(APDU apdu) { return (cla() & 0x80) == 0; }
    public static boolean isCommandChainingCLA(APDU apdu) { return (cla() & 0x10) != 0; }
    public static boolean isValidCLA(APDU apdu) { return cla() != 0xFF && (cla() & 0xE0) != 0x20; }

    public static boolean isSecureMessagingCLA(APDU apdu) {
        boolean furtherChannels = (cla() & 0x40) != 0;
        return (cla() & (furtherChannels ? 0x20 : 0x0C)) != 0;
    }

    private static int cla() {
        return exchange().buffer()[ISO7816.OFFSET_CLA] & 0xFF;
    }

    private static void requireCommand() {
        exchange();
    }

    private static Exchange exchange() {
        return CardRuntime.current().exchange();
    }
}
