package cardhive.applet;

/** Arithmetic modulo the order of P-256. No branch and no address depends on a number. */
final class Scalars {
    private static final byte ALL = -1;

    private Scalars() {}

    /** Whether the number is from 1 to below the order. It needs 32 bytes of work space. */
    static boolean isValid(byte[] number, short at, byte[] work) {
        Bytes.zero(work, (short) 0, Size.SCALAR);
        byte bits = Bytes.difference(number, at, work, (short) 0, Size.SCALAR);
        Bytes.copy(number, at, work, (short) 0, Size.SCALAR);
        return subtractOrder(work, (short) 0) == 0 && bits != 0;
    }

    /** By doubling and adding. All three lie in one buffer, and {@code a} is below the order. */
    static void multiply(byte[] numbers, short a, short b, short product) {
        Bytes.zero(numbers, product, Size.SCALAR);
        for (short at = b; at < (short) (b + Size.SCALAR); at++) {
            for (byte bit = 7; bit >= 0; bit--) {
                addReduced(numbers, product, product, ALL);
                addReduced(numbers, product, a, (byte) -(numbers[at] >> bit & 1));
            }
        }
    }

    private static void addReduced(byte[] numbers, short sum, short addend, byte mask) {
        byte reached = add(numbers, sum, numbers, addend, mask, (byte) 0);
        reached |= subtractOrder(numbers, sum);
        add(numbers, sum, P256.ORDER, (short) 0, (byte) (reached - 1), (byte) 0);
    }

    /** Returns 1 if the number was no less than the order. */
    private static byte subtractOrder(byte[] number, short at) {
        return add(number, at, P256.ORDER, (short) 0, ALL, ALL);
    }

    /** Adds b under a mask, or with {@code negate} all ones subtracts it. Returns the carry. */
    private static byte add(byte[] a, short aAt, byte[] b, short bAt, byte mask, byte negate) {
        short carry = (short) (negate & 1);
        for (short i = Size.SCALAR - 1; i >= 0; i--) {
            short at = (short) (aAt + i);
            carry += (short) ((a[at] & 0xFF) + ((b[(short) (bAt + i)] & mask ^ negate) & 0xFF));
            a[at] = (byte) carry;
            carry >>= 8;
        }
        return (byte) carry;
    }
}
