package good;

/** Expressions that come out the same in 16 bits as in 32. */
final class Arithmetic {
    short casts(byte[] buffer, short a, short b) {
        buffer[(short) (a + b)] += 1;
        buffer[a++] = (byte) (a * b - 1);
        if ((short) (a + b) > buffer.length) {
            return (short) ((short) (a - b) / b + 1);
        }
        return (short) (a > b ? a + b : -a);
    }

    short bits(byte[] buffer, short a, short b) {
        if ((a & 0x80) != 0 || ((a + b) & 1) != 0) {
            return buffer[(a + b) & 0xFF];
        }
        return (short) ((buffer[a >> 1] & 0xFF) << 8 | buffer[a % b] << (a + b) | buffer[~a ^ b]);
    }

    short bytesCannotOverflow(byte[] buffer, byte p, byte q) {
        switch (p * q) {
            case 1:
                return buffer[p + 1];
            default:
                return buffer[buffer[0] - q];
        }
    }
}
