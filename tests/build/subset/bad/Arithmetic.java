package bad;

final class Arithmetic {
    byte[] buffer;
    short a;
    short b;
    short result;

    Arithmetic() {
        buffer = new byte[a * 2]; // refused: an array length is an int
    }

    void indexes(byte small) {
        short one = 1;
        result = buffer[a + b]; // refused: an array index is an int
        buffer[buffer.length - 1] = 0; // refused: an array index is an int
        result = buffer[one + 1]; // refused: an array index is an int
        result = buffer[-a]; // refused: an array index is an int
        result = buffer[a / 2]; // refused: an array index is an int
        result = buffer[small << 1]; // refused: an array index is an int
        result = buffer[(a & 1) + 1]; // refused: an array index is an int
        result = buffer[a > b ? a - b : b]; // refused: an array index is an int
    }

    void comparisons(short c, boolean holds) {
        holds = (a + b) > c; // refused: a compared value is an int
        holds = c < a * b; // refused: a compared value is an int
        holds = a - b == 0; // refused: a compared value is an int
        holds = (a & (1 << b)) != 0; // refused: a compared value is an int
        holds = ((a + b) & c) > 0; // refused: a compared value is an int
    }

    void castTooLate() {
        result = (short) ((a + b) / 2); // refused: a dividend is an int
        result = (short) (a % (b + 1)); // refused: a divisor is an int
        result = (short) ((a + b) >> 1); // refused: a value shifted right is an int
    }

    void unsignedShift() {
        result = (short) (a >>> 1); // refused: >>> differs
    }

    void choice() {
        switch (a + b) { // refused: a switch value is an int
            case 1:
                result = 0;
        }
    }

    void forEach() {
        for (byte value : buffer) { // refused: for-each
            result = value;
        }
    }
}
