package cardhive.farm.hooks;

import cardhive.farm.card.CardRuntime;
import cardhive.farm.memory.Fields;
import cardhive.farm.memory.Memory;
import java.lang.reflect.Array;
import java.lang.reflect.Field;

/** The bytecodes that write or allocate. */
public final class Stores {
    private Stores() { }

    /** {@code bastore}, which serves boolean arrays too. */
    public static void storeByte(Object array, int index, int value) {
        beforeElementWrite(array, index, Byte.BYTES);
        if (array instanceof byte[] bytes) {
            bytes[index] = (byte) value;
        } else {
            ((boolean[]) array)[index] = value != 0;
        }
    }

    /** {@code sastore}. */
    public static void storeShort(short[] array, int index, int value) {
        beforeElementWrite(array, index, Short.BYTES);
        array[index] = (short) value;
    }

    /** {@code aastore}. */
    public static void storeReference(Object[] array, int index, Object value) {
        if (!memory().ram().holds(array)) {
            beforeReferenceWrite();
        }
        array[index] = value;
    }

    /** Precedes a {@code putfield} of a reference. */
    public static void beforeReferenceWrite() {
        memory().persistent().requireInstalling("store a reference in persistent memory");
    }

    /** Precedes a {@code putfield} of a primitive. */
    public static void beforeFieldWrite(Object target, Class<?> owner, String name) {
        Field field = Fields.find(owner, name);
        Object old = Fields.read(field, target);
        int bytes = field.getType() == short.class ? Short.BYTES : Byte.BYTES;
        memory().beforeStore(target, bytes, () -> Fields.write(field, target, old));
        memory().wear().wroteField(target, field);
    }

    /** Follows {@code newarray} and {@code anewarray}. */
    public static void afterNewArray(Object array) {
        int width = array instanceof byte[] || array instanceof boolean[] ? 1 : 2;
        memory().persistent().allocate(width * Array.getLength(array));
    }

    private static void beforeElementWrite(Object array, int index, int bytes) {
        Memory memory = memory();
        if (!memory.ram().holds(array)) {
            Object old = Array.get(array, index);
            memory.beforeStore(array, bytes, () -> Array.set(array, index, old));
            memory.wear().wroteElements(array, index, 1);
        }
    }

    private static Memory memory() {
        return CardRuntime.current().memory();
    }
}
