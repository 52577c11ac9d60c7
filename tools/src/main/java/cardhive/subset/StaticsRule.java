package cardhive.subset;

import static org.objectweb.asm.Opcodes.AASTORE;
import static org.objectweb.asm.Opcodes.ACC_FINAL;
import static org.objectweb.asm.Opcodes.ACC_STATIC;
import static org.objectweb.asm.Opcodes.BASTORE;
import static org.objectweb.asm.Opcodes.DUP;
import static org.objectweb.asm.Opcodes.GETSTATIC;
import static org.objectweb.asm.Opcodes.ICONST_M1;
import static org.objectweb.asm.Opcodes.LDC;
import static org.objectweb.asm.Opcodes.NEWARRAY;
import static org.objectweb.asm.Opcodes.PUTSTATIC;
import static org.objectweb.asm.Opcodes.RETURN;
import static org.objectweb.asm.Opcodes.SASTORE;

import java.util.Set;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.FieldNode;
import org.objectweb.asm.tree.analysis.SourceInterpreter;
import org.objectweb.asm.tree.analysis.SourceValue;

/** Statics lie outside the firewall and outlive an instance, so they hold only constants. */
final class StaticsRule implements Rule {
    private static final Set<Integer> ARRAY_STORES = Set.of(BASTORE, SASTORE, AASTORE);
    private static final Set<Integer> TABLE_BUILDING =
            Set.of(NEWARRAY, DUP, BASTORE, SASTORE, PUTSTATIC, RETURN);

    /** Follows a value through variables and copies, to the instruction that first produced it. */
    private static final class OriginInterpreter extends SourceInterpreter {
        OriginInterpreter() {
            super(ASM9);
        }

        @Override
        public SourceValue copyOperation(AbstractInsnNode instruction, SourceValue value) {
            return value;
        }
    }

    @Override
    public void check(Program program, Report report) {
        for (ClassNode type : program.classes()) {
            for (FieldNode field : type.fields) {
                if ((field.access & (ACC_STATIC | ACC_FINAL)) == ACC_STATIC) {
                    report.add(new Place.Declaration(type, field.name),
                            "static field " + field.name + " is not final");
                }
            }
        }
        for (Method method : program.methods()) {
            if (method.isStaticInitialiser()) {
                checkInitialiser(method, report);
            } else {
                checkStores(method, report);
            }
        }
    }

    /** No card runs a static initialiser: the converter works it out, and knows only constants. */
    private static void checkInitialiser(Method method, Report report) {
        for (AbstractInsnNode instruction : method.code()) {
            int opcode = instruction.getOpcode();
            boolean isLabel = opcode < 0;
            boolean isConstant = opcode >= ICONST_M1 && opcode <= LDC;
            if (!isLabel && !isConstant && !TABLE_BUILDING.contains(opcode)) {
                report.add(method.placeOf(instruction),
                        "a static must be a constant, or an array of constants");
            } else if (opcode == NEWARRAY && instruction.getNext().getOpcode() == PUTSTATIC) {
                report.add(method.placeOf(instruction),
                        "a static array without values is a shared buffer: make it an instance field");
            }
        }
    }

    private static void checkStores(Method method, Report report) {
        Frames<SourceValue> frames = new Frames<>(method, new OriginInterpreter());
        for (AbstractInsnNode instruction : method.code()) {
            if (ARRAY_STORES.contains(instruction.getOpcode())) {
                SourceValue array = frames.operand(instruction, 2);
                if (array.insns.stream().anyMatch(origin -> origin.getOpcode() == GETSTATIC)) {
                    report.add(method.placeOf(instruction), "a static array is written to");
                }
            }
        }
    }
}
