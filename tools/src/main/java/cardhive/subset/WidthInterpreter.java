package cardhive.subset;

import static org.objectweb.asm.Opcodes.ARRAYLENGTH;
import static org.objectweb.asm.Opcodes.ASM9;
import static org.objectweb.asm.Opcodes.BALOAD;
import static org.objectweb.asm.Opcodes.BIPUSH;
import static org.objectweb.asm.Opcodes.I2B;
import static org.objectweb.asm.Opcodes.I2S;
import static org.objectweb.asm.Opcodes.IADD;
import static org.objectweb.asm.Opcodes.IAND;
import static org.objectweb.asm.Opcodes.ICONST_0;
import static org.objectweb.asm.Opcodes.ICONST_5;
import static org.objectweb.asm.Opcodes.ICONST_M1;
import static org.objectweb.asm.Opcodes.IDIV;
import static org.objectweb.asm.Opcodes.ILOAD;
import static org.objectweb.asm.Opcodes.IMUL;
import static org.objectweb.asm.Opcodes.INEG;
import static org.objectweb.asm.Opcodes.INSTANCEOF;
import static org.objectweb.asm.Opcodes.IOR;
import static org.objectweb.asm.Opcodes.IREM;
import static org.objectweb.asm.Opcodes.ISHL;
import static org.objectweb.asm.Opcodes.ISHR;
import static org.objectweb.asm.Opcodes.ISUB;
import static org.objectweb.asm.Opcodes.IUSHR;
import static org.objectweb.asm.Opcodes.IXOR;
import static org.objectweb.asm.Opcodes.SALOAD;
import static org.objectweb.asm.Opcodes.SIPUSH;

import java.util.List;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.FieldInsnNode;
import org.objectweb.asm.tree.IntInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.VarInsnNode;
import org.objectweb.asm.tree.analysis.Interpreter;
import org.objectweb.asm.tree.analysis.SourceInterpreter;
import org.objectweb.asm.tree.analysis.SourceValue;

/** Works out the width of each intermediate value, never narrower than Oracle's converter does. */
final class WidthInterpreter extends Interpreter<Width> {
    /** Asked only how many words an instruction's result takes. */
    private final SourceInterpreter sizes = new SourceInterpreter();
    private final Method method;

    WidthInterpreter(Method method) {
        super(ASM9);
        this.method = method;
    }

    @Override
    public Width newValue(Type type) {
        if (type == null) {
            return Width.OTHER;
        }
        return type.getSort() == Type.VOID ? null : Width.of(type);
    }

    @Override
    public Width newOperation(AbstractInsnNode instruction) {
        int opcode = instruction.getOpcode();
        if (instruction instanceof FieldInsnNode field) {
            return Width.of(Type.getType(field.desc));
        }
        if (opcode >= ICONST_M1 && opcode <= ICONST_5 || opcode == BIPUSH) {
            return Width.BYTE;
        }
        return opcode == SIPUSH ? Width.SHORT : other(sizes.newOperation(instruction));
    }

    /** A variable is as wide as it was declared, whatever it holds. */
    @Override
    public Width copyOperation(AbstractInsnNode instruction, Width value) {
        if (instruction instanceof VarInsnNode load && load.getOpcode() == ILOAD) {
            return method.declaredType(load).map(Width::of).orElse(Width.OTHER);
        }
        return value;
    }

    @Override
    public Width unaryOperation(AbstractInsnNode instruction, Width value) {
        if (instruction instanceof FieldInsnNode field) {
            return Width.of(Type.getType(field.desc));
        }
        return switch (instruction.getOpcode()) {
            case I2B, INSTANCEOF -> Width.BYTE;
            case I2S, ARRAYLENGTH -> Width.SHORT;
            case INEG -> value.widened();
            default -> other(sizes.unaryOperation(instruction, null));
        };
    }

    @Override
    public Width binaryOperation(AbstractInsnNode instruction, Width left, Width right) {
        return switch (instruction.getOpcode()) {
            case BALOAD -> Width.BYTE;
            case SALOAD -> Width.SHORT;
            // Division overflows too: -32768 / -1.
            case IADD, ISUB, IMUL, IDIV -> left.max(right).widened();
            case ISHL, IUSHR -> Width.INT;
            case ISHR -> left;
            case IAND -> left == Width.INT && isMask(instruction.getPrevious())
                    ? Width.SHORT
                    : left.max(right);
            case IOR, IXOR, IREM -> left.max(right);
            default -> other(sizes.binaryOperation(instruction, null, null));
        };
    }

    @Override
    public Width ternaryOperation(AbstractInsnNode instruction, Width array, Width index, Width value) {
        return null;
    }

    @Override
    public Width naryOperation(AbstractInsnNode instruction, List<? extends Width> arguments) {
        return instruction instanceof MethodInsnNode call
                ? Width.of(Type.getReturnType(call.desc))
                : Width.OTHER;
    }

    @Override
    public void returnOperation(AbstractInsnNode instruction, Width value, Width expected) {
        // javac has already made the value fit the method's result type.
    }

    @Override
    public Width merge(Width first, Width second) {
        return first.max(second);
    }

    /** A constant that is not negative clears all the bits above its own. */
    private static boolean isMask(AbstractInsnNode instruction) {
        int opcode = instruction.getOpcode();
        return opcode >= ICONST_0 && opcode <= ICONST_5
                || (opcode == BIPUSH || opcode == SIPUSH) && ((IntInsnNode) instruction).operand >= 0;
    }

    private static Width other(SourceValue result) {
        return result.getSize() == 2 ? Width.TWO_WORDS : Width.OTHER;
    }
}
