package bad;

final class Statics {
    static short count; // refused: static field count is not final
    static final byte[] SCRATCH = new byte[16]; // refused: a shared buffer
    static final Object SINGLETON = new Statics(); // refused: must be a constant
    static final byte[] TABLE = {1, 2};

    void write() {
        TABLE[0] = 3; // refused: a static array is written to
    }

    void writeThroughVariable() {
        byte[] table = TABLE;
        table[1]++; // refused: a static array is written to
    }
}
