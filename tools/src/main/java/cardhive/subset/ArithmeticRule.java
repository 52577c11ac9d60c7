package cardhive.subset;

import static org.objectweb.asm.Opcodes.AALOAD;
import static org.objectweb.asm.Opcodes.AASTORE;
import static org.objectweb.asm.Opcodes.ANEWARRAY;
import static org.objectweb.asm.Opcodes.BALOAD;
import static org.objectweb.asm.Opcodes.BASTORE;
import static org.objectweb.asm.Opcodes.IDIV;
import static org.objectweb.asm.Opcodes.IFEQ;
import static org.objectweb.asm.Opcodes.IFLE;
import static org.objectweb.asm.Opcodes.IF_ICMPEQ;
import static org.objectweb.asm.Opcodes.IF_ICMPLE;
import static org.objectweb.asm.Opcodes.IINC;
import static org.objectweb.asm.Opcodes.IREM;
import static org.objectweb.asm.Opcodes.ISHR;
import static org.objectweb.asm.Opcodes.IUSHR;
import static org.objectweb.asm.Opcodes.LOOKUPSWITCH;
import static org.objectweb.asm.Opcodes.NEWARRAY;
import static org.objectweb.asm.Opcodes.SALOAD;
import static org.objectweb.asm.Opcodes.SASTORE;
import static org.objectweb.asm.Opcodes.TABLESWITCH;

import java.util.List;
import org.objectweb.asm.tree.AbstractInsnNode;

/**
 * A card computes in 16 bits where the JVM has 32. The two agree only if a value that may have
 * overflowed is cast before anything depends on its upper half.
 */
final class ArithmeticRule implements Rule {
    /** An operand whose upper half matters, by its depth on the stack. */
    private record Operand(int depth, String role) {}

    @Override
    public void check(Program program, Report report) {
        program.methods().forEach(method -> check(method, report));
    }

    private static void check(Method method, Report report) {
        Frames<Width> frames = new Frames<>(method, new WidthInterpreter(method));
        for (AbstractInsnNode instruction : method.code()) {
            int opcode = instruction.getOpcode();
            if (opcode == IUSHR) {
                report.add(method.placeOf(instruction), ">>> differs between card and JVM: use >> and a mask");
            } else if (opcode == IINC) {
                report.add(method.placeOf(instruction), "an int is counted, as in a for-each loop: use a short");
            }
            for (Operand operand : exactOperands(opcode)) {
                if (frames.operand(instruction, operand.depth()) == Width.INT) {
                    report.add(method.placeOf(instruction), operand.role() + " is an int: cast it to short");
                }
            }
        }
    }

    private static List<Operand> exactOperands(int opcode) {
        if (opcode >= IFEQ && opcode <= IFLE) {
            return List.of(new Operand(0, "a compared value"));
        }
        if (opcode >= IF_ICMPEQ && opcode <= IF_ICMPLE) {
            return List.of(new Operand(1, "a compared value"), new Operand(0, "a compared value"));
        }
        return switch (opcode) {
            case BALOAD, SALOAD, AALOAD -> List.of(new Operand(0, "an array index"));
            case BASTORE, SASTORE, AASTORE -> List.of(new Operand(1, "an array index"));
            case NEWARRAY, ANEWARRAY -> List.of(new Operand(0, "an array length"));
            case TABLESWITCH, LOOKUPSWITCH -> List.of(new Operand(0, "a switch value"));
            case IDIV, IREM -> List.of(new Operand(1, "a dividend"), new Operand(0, "a divisor"));
            case ISHR -> List.of(new Operand(1, "a value shifted right"));
            default -> List.of();
        };
    }
}
