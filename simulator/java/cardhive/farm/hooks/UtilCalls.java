package cardhive.farm.hooks;

import cardhive.farm.card.CardRuntime;
import cardhive.farm.memory.Memory;
import cardhive.farm.memory.Write;
import java.util.Arrays;
import javacard.framework.Util;

@Replaces(Util.class)
public final class UtilCalls {
    private UtilCalls() { }

    public static short arrayCopy(
            byte[] source, short from, byte[] target, short to, short length) {
        return copy(source, from, target, to, length, Write.ATOMIC);
    }

    public static short arrayCopyNonAtomic(
            byte[] source, short from, byte[] target, short to, short length) {
        return copy(source, from, target, to, length, Write.NON_ATOMIC);
    }

    public static short arrayFillNonAtomic(byte[] target, short to, short length, byte value) {
        Memory.checkBounds(target, to, length);
        byte[] filling = new byte[length];
        Arrays.fill(filling, value);
        return copy(filling, 0, target, to, length, Write.NON_ATOMIC);
    }

    public static short setShort(byte[] target, short to, short value) {
        byte[] bytes = {(byte) (value >> 8), (byte) value};
        return copy(bytes, 0, target, to, bytes.length, Write.ATOMIC);
    }

    private static short copy(byte[] source, int from, byte[] target, int to, int length,
            Write kind) {
        CardRuntime.current().memory().copy(source, from, target, to, length, kind);
        return (short) (to + length);
    }
}
