package cardhive.subset;

import static org.objectweb.asm.Opcodes.ANEWARRAY;
import static org.objectweb.asm.Opcodes.I2C;
import static org.objectweb.asm.Opcodes.I2D;
import static org.objectweb.asm.Opcodes.I2F;
import static org.objectweb.asm.Opcodes.I2L;
import static org.objectweb.asm.Opcodes.NEWARRAY;
import static org.objectweb.asm.Opcodes.T_BOOLEAN;

import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.FieldNode;
import org.objectweb.asm.tree.IntInsnNode;
import org.objectweb.asm.tree.LdcInsnNode;
import org.objectweb.asm.tree.LocalVariableNode;
import org.objectweb.asm.tree.MultiANewArrayInsnNode;
import org.objectweb.asm.tree.TryCatchBlockNode;
import org.objectweb.asm.tree.TypeInsnNode;

/** A place where the program names a type, and the thing there that has it. */
record TypeUse(Place place, String subject, Type type) {
    /** The descriptors of NEWARRAY's operands, in order from T_BOOLEAN. */
    private static final String PRIMITIVE_ELEMENTS = "ZCFDBSIJ";

    static List<TypeUse> allIn(Program program) {
        List<TypeUse> uses = new ArrayList<>();
        program.classes().forEach(type -> addDeclarations(type, uses));
        for (Method method : program.methods()) {
            addDeclarations(method, uses);
            for (AbstractInsnNode instruction : method.code()) {
                typeMadeBy(instruction).ifPresent(
                        type -> uses.add(new TypeUse(method.placeOf(instruction), "a value", type)));
            }
        }
        return uses;
    }

    /** The type itself, or that of an array's elements. */
    Type element() {
        return type.getSort() == Type.ARRAY ? type.getElementType() : type;
    }

    private static void addDeclarations(ClassNode type, List<TypeUse> uses) {
        Place header = new Place.Declaration(type, type.name.replaceAll(".*[/$]", ""));
        uses.add(new TypeUse(header, "the superclass", Type.getObjectType(type.superName)));
        for (String parent : type.interfaces) {
            uses.add(new TypeUse(header, "an interface", Type.getObjectType(parent)));
        }
        for (FieldNode field : type.fields) {
            Place place = new Place.Declaration(type, field.name);
            uses.add(new TypeUse(place, "field " + field.name, Type.getType(field.desc)));
        }
    }

    private static void addDeclarations(Method method, List<TypeUse> uses) {
        String descriptor = method.node().desc;
        uses.add(new TypeUse(method.place(), "the result of " + method, Type.getReturnType(descriptor)));
        for (Type parameter : Type.getArgumentTypes(descriptor)) {
            uses.add(new TypeUse(method.place(), "a parameter of " + method, parameter));
        }
        if (method.code().size() == 0) {
            return;
        }
        for (LocalVariableNode variable : method.node().localVariables) {
            // Parameters are in scope from the start, and were added above.
            if (variable.start != method.code().getFirst()) {
                Place place = method.placeOf(variable.start); // The line that gives it a value.
                uses.add(new TypeUse(place, "variable " + variable.name, Type.getType(variable.desc)));
            }
        }
        for (TryCatchBlockNode block : method.node().tryCatchBlocks) {
            if (block.type != null) {
                Place place = method.placeOf(block.handler.getNext());
                uses.add(new TypeUse(place, "a caught exception", Type.getObjectType(block.type)));
            }
        }
    }

    private static Optional<Type> typeMadeBy(AbstractInsnNode instruction) {
        if (instruction instanceof TypeInsnNode named) {
            Type type = Type.getObjectType(named.desc);
            return Optional.of(named.getOpcode() == ANEWARRAY ? Type.getType("[" + type) : type);
        }
        if (instruction instanceof IntInsnNode array && array.getOpcode() == NEWARRAY) {
            return Optional.of(Type.getType("[" + PRIMITIVE_ELEMENTS.charAt(array.operand - T_BOOLEAN)));
        }
        if (instruction instanceof MultiANewArrayInsnNode array) {
            return Optional.of(Type.getType(array.desc));
        }
        if (instruction instanceof LdcInsnNode load) {
            return Optional.of(typeOfConstant(load.cst));
        }
        return switch (instruction.getOpcode()) {
            case I2C -> Optional.of(Type.CHAR_TYPE);
            case I2L -> Optional.of(Type.LONG_TYPE);
            case I2F -> Optional.of(Type.FLOAT_TYPE);
            case I2D -> Optional.of(Type.DOUBLE_TYPE);
            default -> Optional.empty();
        };
    }

    /** Whatever fits in a short is pushed by other instructions, so an Integer here is a true int. */
    private static Type typeOfConstant(Object constant) {
        if (constant instanceof Integer) {
            return Type.INT_TYPE;
        } else if (constant instanceof Long) {
            return Type.LONG_TYPE;
        } else if (constant instanceof Float) {
            return Type.FLOAT_TYPE;
        } else if (constant instanceof Double) {
            return Type.DOUBLE_TYPE;
        }
        return Type.getType(constant instanceof String ? String.class : Class.class);
    }
}
