package cardhive.farm.card;

import java.util.Arrays;
import java.util.Optional;
import javacard.framework.ISO7816;

/** A command APDU, in one of the cases of ISO 7816-4. {@code le} is 0 if the command has none. */
record Command(byte[] bytes, boolean extended, int lc, int le) {
    private static final int HEADER_BYTES = 4;

    /** Empty if the lengths do not add up. */
    static Optional<Command> parse(byte[] bytes) {
        int body = bytes.length - HEADER_BYTES;
        if (body <= 0) {
            return body == 0 ? Optional.of(new Command(bytes, false, 0, 0)) : Optional.empty();
        }
        boolean extended = body >= 3 && bytes[ISO7816.OFFSET_LC] == 0;
        int width = extended ? 2 : 1;
        int dataOffset = dataOffset(extended);
        int first = number(bytes, dataOffset - width, width);
        if (bytes.length == dataOffset) {
            return Optional.of(new Command(bytes, extended, 0, expected(first, extended)));
        }
        int trailer = bytes.length - dataOffset - first;
        if (first == 0 || first > Short.MAX_VALUE || (trailer != 0 && trailer != width)) {
            return Optional.empty();
        }
        int le = trailer == 0 ? 0 : expected(number(bytes, bytes.length - width, width), extended);
        return Optional.of(new Command(bytes, extended, first, le));
    }

    int dataOffset() {
        return dataOffset(extended);
    }

    boolean isSelectByName() {
        return bytes[ISO7816.OFFSET_CLA] == ISO7816.CLA_ISO7816
                && bytes[ISO7816.OFFSET_INS] == ISO7816.INS_SELECT
                && bytes[ISO7816.OFFSET_P1] == 4
                && (bytes[ISO7816.OFFSET_P2] & 0xE3) == 0;
    }

    /** The first bytes of an AID are enough to select it. */
    boolean selects(byte[] aid) {
        return isSelectByName() && lc > 0 && lc <= aid.length
                && Arrays.equals(bytes, dataOffset(), dataOffset() + lc, aid, 0, lc);
    }

    private static int dataOffset(boolean extended) {
        return extended ? ISO7816.OFFSET_EXT_CDATA : ISO7816.OFFSET_CDATA;
    }

    private static int expected(int field, boolean extended) {
        int most = extended ? Short.MAX_VALUE : 256;
        return field == 0 ? most : Math.min(field, most);
    }

    private static int number(byte[] bytes, int offset, int width) {
        int last = bytes[offset + width - 1] & 0xFF;
        return width == 1 ? last : (bytes[offset] & 0xFF) << 8 | last;
    }
}
