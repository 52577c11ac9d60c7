package bad;

final class Types {
    static final int LIMIT = 1; // refused: field LIMIT has type int
    long total; // refused: field total has type long
    byte[][] rows; // refused: multi-dimensional
    Object wide = new int[1]; // refused: has type int[]
    Object grid = new byte[2][2]; // refused: multi-dimensional
    Object ragged = new byte[2][]; // refused: multi-dimensional

    interface Source {
        float next(); // refused: the result of Types$Source.next has type float
    }

    short parameter(char letter) {
        return 0; // refused: a parameter of Types.parameter has type char
    }

    short variable(short a) {
        int sum = a; // refused: variable sum has type int
        return (short) sum;
    }

    short intermediateLong(short a) {
        return (short) ((long) a * a); // refused: has type long
    }

    short intermediateDouble(short a) {
        return (short) (a * 0.5); // refused: has type double
    }

    short wideConstant(short a) {
        return (short) (a & 0xFFFF); // refused: has type int
    }

    Object text() {
        return "hive"; // refused: has type String
    }
}
