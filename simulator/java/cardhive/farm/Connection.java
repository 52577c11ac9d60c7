package cardhive.farm;

import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.net.ProtocolException;
import java.net.Socket;
import java.nio.ByteBuffer;

/** Frames on a socket: a kind, a 16-bit length and a payload. protocol/farm.py is the other end. */
final class Connection {
    static final int HELLO = 1;
    static final int WELCOME = 2;
    static final int REFUSED = 3;
    static final int COMMAND = 4;
    static final int RESPONSE = 5;

    private static final int HEADER_BYTES = 3;

    private final DataInputStream in;
    private final OutputStream out;

    Connection(Socket socket) throws IOException {
        socket.setTcpNoDelay(true);
        in = new DataInputStream(new BufferedInputStream(socket.getInputStream()));
        out = socket.getOutputStream();
    }

    byte[] read(int kind, int maxBytes) throws IOException {
        int actualKind = in.readUnsignedByte();
        int length = in.readUnsignedShort();
        if (actualKind != kind || length > maxBytes) {
            throw new ProtocolException("unexpected frame");
        }
        byte[] payload = new byte[length];
        in.readFully(payload);
        return payload;
    }

    void write(int kind, byte[] payload) throws IOException {
        out.write(ByteBuffer.allocate(HEADER_BYTES + payload.length)
                .put((byte) kind).putShort((short) payload.length).put(payload).array());
    }
}
