package cardhive.subset;

import org.objectweb.asm.Type;
import org.objectweb.asm.tree.analysis.Value;

/** The narrowest type that is sure to hold a value, which the JVM keeps in an int regardless. */
enum Width implements Value {
    BYTE,
    SHORT,
    INT,
    /** A reference, or a value of a one-word type that {@link TypeRule} refuses. */
    OTHER,
    /** A long or a double. */
    TWO_WORDS;

    static Width of(Type type) {
        return switch (type.getSort()) {
            case Type.BOOLEAN, Type.BYTE -> BYTE;
            case Type.SHORT -> SHORT;
            default -> type.getSize() == 2 ? TWO_WORDS : OTHER;
        };
    }

    Width max(Width other) {
        return compareTo(other) >= 0 ? this : other;
    }

    /** The width after an operation that may overflow this one. */
    Width widened() {
        return this == BYTE ? SHORT : max(INT);
    }

    @Override
    public int getSize() {
        return this == TWO_WORDS ? 2 : 1;
    }
}
