package cardhive.farm.memory;

import java.util.Arrays;

/** One card's memory. Whatever writes bytes for the applet goes through here. */
public final class Memory {
    private final Ram ram;
    private final PersistentMemory persistent = new PersistentMemory();

    public Memory(int ramBytes) {
        ram = new Ram(ramBytes);
    }

    public Ram ram() {
        return ram;
    }

    public PersistentMemory persistent() {
        return persistent;
    }

    public void reset() {
        ram.reset();
        persistent.powerOn();
    }

    public void copy(byte[] source, int from, byte[] target, int to, int length, Write kind) {
        checkBounds(source, from, length);
        checkBounds(target, to, length);
        if (length > 0 && !ram.holds(target)) {
            byte[] old = Arrays.copyOfRange(target, to, to + length);
            persistent.beforeWrite(target, length, kind,
                    () -> System.arraycopy(old, 0, target, to, length),
                    () -> System.arraycopy(source, from, target, to, length / 2));
        }
        System.arraycopy(source, from, target, to, length);
    }

    /** Hands the first {@code length} bytes of an engine's result to the applet. */
    public short output(byte[] result, int length, byte[] target, int to) {
        copy(result, 0, target, to, length, Write.NATIVE);
        return (short) length;
    }

    public static byte[] slice(byte[] array, int offset, int length) {
        checkBounds(array, offset, length);
        return Arrays.copyOfRange(array, offset, offset + length);
    }

    public static void checkBounds(byte[] array, int offset, int length) {
        if (offset < 0 || length < 0 || offset + length > array.length) {
            throw new ArrayIndexOutOfBoundsException();
        }
    }
}
