package cardhive.farm.loader;

import java.util.stream.IntStream;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.VarInsnNode;

/** How many of a card's bytecodes a JVM instruction becomes, as Oracle's converter has it. */
final class CardBytecodes implements Opcodes {
    private CardBytecodes() { }

    static int of(AbstractInsnNode instruction) {
        return switch (instruction.getOpcode()) {
            // A label or the like. And a card's arithmetic is on shorts already.
            case -1, I2S -> 0;
            // Bitwise operations on bytes need no narrowing.
            case I2B -> is(instruction.getPrevious(), IXOR, IOR, IAND) ? 0 : 1;
            // A card has getfield_this.
            case ALOAD -> ((VarInsnNode) instruction).var == 0 && is(instruction.getNext(), GETFIELD)
                    ? 0 : 1;
            // The whole statement is one sinc, and three bytecodes of it are counted already.
            case ISTORE -> endsIncrement((VarInsnNode) instruction) ? -2 : 1;
            default -> 1;
        };
    }

    /** {@code iload n, constant, iadd or isub, i2s, istore n}. */
    private static boolean endsIncrement(VarInsnNode store) {
        AbstractInsnNode narrowing = store.getPrevious();
        if (!is(narrowing, I2S) || !is(narrowing.getPrevious(), IADD, ISUB)) {
            return false;
        }
        AbstractInsnNode amount = narrowing.getPrevious().getPrevious();
        return amount.getOpcode() >= ICONST_M1 && amount.getOpcode() <= SIPUSH
                && amount.getPrevious() instanceof VarInsnNode load
                && load.getOpcode() == ILOAD && load.var == store.var;
    }

    private static boolean is(AbstractInsnNode instruction, int... opcodes) {
        return instruction != null && IntStream.of(opcodes).anyMatch(
                opcode -> opcode == instruction.getOpcode());
    }
}
