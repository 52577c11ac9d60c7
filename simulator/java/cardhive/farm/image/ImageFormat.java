package cardhive.farm.image;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.EOFException;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Map;

/** Cells to bytes and back. The layout is in docs/farm.md. */
final class ImageFormat {
    private static final byte[] MAGIC = "HIVECARD".getBytes(StandardCharsets.US_ASCII);
    private static final int VERSION = 1;

    private ImageFormat() { }

    static byte[] encode(byte[] aid, Cells cells) throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        DataOutputStream out = new DataOutputStream(bytes);
        out.write(MAGIC);
        out.writeShort(VERSION);
        writeValue(out, aid);
        for (Map.Entry<String, Cell> cell : cells.byName().entrySet()) {
            writeValue(out, cell.getKey().getBytes(StandardCharsets.UTF_8));
            out.writeByte(cell.getValue().kind());
            writeValue(out, cell.getValue().read());
        }
        out.write(Sha256.create().digest(bytes.toByteArray()));
        return bytes.toByteArray();
    }

    static void restore(byte[] image, byte[] aid, Cells cells) throws IOException {
        DataInputStream in = new DataInputStream(new ByteArrayInputStream(checkedBody(image)));
        try {
            int version = in.readUnsignedShort();
            if (version != VERSION) {
                throw new BadImage("it has format " + version + ", and this release reads format "
                        + VERSION + "; use a newer release");
            }
            if (!Arrays.equals(readValue(in), aid)) {
                throw new BadImage("it belongs to another applet");
            }
            while (in.available() > 0) {
                String name = new String(readValue(in), StandardCharsets.UTF_8);
                restoreCell(cells.find(name), name, in.readUnsignedByte(), readValue(in));
            }
        } catch (EOFException cutShort) {
            throw new BadImage("it is damaged (it ends within a cell)");
        }
    }

    /** What lies between the magic and the checksum, which all versions share. */
    private static byte[] checkedBody(byte[] image) throws BadImage {
        int end = image.length - Sha256.BYTES;
        if (end < MAGIC.length || !Arrays.equals(image, 0, MAGIC.length, MAGIC, 0, MAGIC.length)) {
            throw new BadImage("it is damaged, or not a card image");
        }
        byte[] checksum = Sha256.create().digest(Arrays.copyOf(image, end));
        if (!Arrays.equals(image, end, image.length, checksum, 0, Sha256.BYTES)) {
            throw new BadImage("it is damaged (wrong checksum)");
        }
        return Arrays.copyOfRange(image, MAGIC.length, end);
    }

    /** A cell with no place is an error, since the next save would drop it for good. */
    private static void restoreCell(Cell cell, String name, int kind, byte[] value)
            throws BadImage {
        if (cell == null || cell.kind() != kind || !cell.accepts(value.length)) {
            throw new BadImage("this applet has no place for its cell " + name
                    + "; it may come from a newer release");
        }
        cell.restore(value);
    }

    private static void writeValue(DataOutputStream out, byte[] value) throws IOException {
        out.writeShort(value.length);
        out.write(value);
    }

    private static byte[] readValue(DataInputStream in) throws IOException {
        byte[] value = new byte[in.readUnsignedShort()];
        in.readFully(value);
        return value;
    }
}
