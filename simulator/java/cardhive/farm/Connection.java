package cardhive.farm;

import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.OutputStream;
import java.net.ProtocolException;
import java.net.Socket;
import java.net.SocketTimeoutException;
import java.nio.ByteBuffer;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** Frames on a socket: a kind, a 16-bit length and a payload. protocol/farm.py is the other end. */
final class Connection {
    static final int HELLO = 1;
    static final int WELCOME = 2;
    static final int REFUSED = 3;
    static final int COMMAND = 4;
    static final int RESPONSE = 5;

    private static final int HEADER_BYTES = 3;
    /** A socket's timeout is coarse, so the end of a wait is left to a finer timer. */
    private static final int FINE_WAIT_MS = 2;
    /** Linux lets a socket's timeout run over by a thousandth. */
    private static final int LONGEST_WATCH_MS = 500;

    private final Socket socket;
    private final DataInputStream in;
    private final OutputStream out;

    Connection(Socket socket) throws IOException {
        this.socket = socket;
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

    /** Sleeps until that {@link System#nanoTime}. It throws as soon as either end hangs up. */
    void waitUntil(long deadline) throws IOException {
        for (long left; (left = deadline - System.nanoTime()) > 0;) {
            long watchMs = TimeUnit.NANOSECONDS.toMillis(left) - FINE_WAIT_MS;
            if (watchMs > 0 && in.available() == 0) {
                watch((int) Math.min(watchMs, LONGEST_WATCH_MS));
            } else {
                LockSupport.parkNanos(left);
            }
        }
    }

    /** A command that comes early stays unread. */
    private void watch(int ms) throws IOException {
        socket.setSoTimeout(ms);
        try {
            in.mark(1);
            if (in.read() < 0) {
                throw new EOFException();
            }
            in.reset();
        } catch (SocketTimeoutException quiet) {
            // The peer is still waiting.
        }
        socket.setSoTimeout(0);
    }
}
