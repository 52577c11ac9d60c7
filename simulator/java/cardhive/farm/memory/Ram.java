package cardhive.farm.memory;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import javacard.framework.JCSystem;
import javacard.framework.SystemException;

/** Transient memory: how much is taken, which arrays lie in it, and how to wipe it. */
public final class Ram {
    private final int capacity;
    private final Map<Object, Byte> arrays = new IdentityHashMap<>();
    private final List<Runnable> wipedOnDeselect = new ArrayList<>();
    private final List<Runnable> wipedOnReset = new ArrayList<>();
    private int used;

    Ram(int capacity) {
        this.capacity = capacity;
    }

    public int used() {
        return used;
    }

    public int free() {
        return capacity - used;
    }

    /** Takes {@code bytes} for good. {@code wipe} runs whenever {@code event} clears them. */
    public void allocate(int bytes, byte event, Runnable wipe) {
        if (event != JCSystem.CLEAR_ON_RESET && event != JCSystem.CLEAR_ON_DESELECT) {
            SystemException.throwIt(SystemException.ILLEGAL_VALUE);
        }
        if (bytes > free()) {
            SystemException.throwIt(SystemException.NO_TRANSIENT_SPACE);
        }
        used += bytes;
        (event == JCSystem.CLEAR_ON_RESET ? wipedOnReset : wipedOnDeselect).add(wipe);
    }

    public <T> T allocateArray(T array, int bytes, byte event) {
        allocate(bytes, event, () -> zero(array));
        arrays.put(array, event);
        return array;
    }

    /** A buffer of the runtime's own, which is not charged to the applet. */
    public byte[] systemBuffer(int length) {
        return allocateArray(new byte[length], 0, JCSystem.CLEAR_ON_RESET);
    }

    public boolean holds(Object array) {
        return arrays.containsKey(array);
    }

    public byte clearingEvent(Object array) {
        return arrays.getOrDefault(array, JCSystem.NOT_A_TRANSIENT_OBJECT);
    }

    public void deselect() {
        wipedOnDeselect.forEach(Runnable::run);
    }

    void reset() {
        deselect();
        wipedOnReset.forEach(Runnable::run);
    }

    private static void zero(Object array) {
        if (array instanceof byte[] bytes) {
            Arrays.fill(bytes, (byte) 0);
        } else if (array instanceof short[] shorts) {
            Arrays.fill(shorts, (short) 0);
        } else if (array instanceof boolean[] booleans) {
            Arrays.fill(booleans, false);
        } else {
            Arrays.fill((Object[]) array, null);
        }
    }
}
