package cardhive.subset;

import java.util.Arrays;
import java.util.stream.Collectors;
import org.objectweb.asm.Type;

/** Turns the names in a class file into those that a programmer writes. */
final class Names {
    private Names() {}

    static String qualified(String internalName) {
        return Type.getObjectType(internalName).getClassName();
    }

    static String simple(String internalName) {
        return simple(Type.getObjectType(internalName));
    }

    static String simple(Type type) {
        String name = type.getClassName();
        return name.substring(name.lastIndexOf('.') + 1);
    }

    /** Such as {@code short getShort(byte[], short)}, or {@code new()} for a constructor. */
    static String signature(String name, String descriptor) {
        String parameters = Arrays.stream(Type.getArgumentTypes(descriptor))
                .map(Names::simple)
                .collect(Collectors.joining(", ", "(", ")"));
        return name.equals("<init>")
                ? "new" + parameters
                : simple(Type.getReturnType(descriptor)) + " " + name + parameters;
    }
}
