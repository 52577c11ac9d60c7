package cardhive.farm.loader;

import cardhive.farm.hooks.MeterCalls;
import cardhive.farm.memory.UnsupportedApplet;
import cardhive.farm.meter.Call;
import cardhive.farm.meter.Sites;
import java.util.ArrayList;
import java.util.List;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.FrameNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.InsnNode;
import org.objectweb.asm.tree.JumpInsnNode;
import org.objectweb.asm.tree.LdcInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.VarInsnNode;

/** Makes a class announce its blocks of bytecodes and its API calls. It adds no branch. */
final class Metering implements Opcodes {
    private static final String HOOKS = Type.getInternalName(MeterCalls.class);
    private static final String CALL_HOOK = "(I" + "Ljava/lang/Object;".repeat(Call.REFERENCES)
            + "I".repeat(Call.NUMBERS) + ")V";

    private final ApiMembers api;
    private final Sites sites;

    Metering(ClassFiles files, Sites sites) {
        api = new ApiMembers(files);
        this.sites = sites;
    }

    byte[] rewrite(byte[] classFile) {
        ClassNode type = new ClassNode();
        new ClassReader(classFile).accept(type, 0);
        for (MethodNode method : type.methods) {
            if (!method.name.equals("<clinit>")) {
                String name = ApiMembers.simpleName(type.name) + "." + method.name;
                AbstractInsnNode[] original = method.instructions.toArray();
                announceBlocks(method, original, sites.method(name));
                announceCalls(method, original, name);
            }
        }
        ClassWriter writer = new ClassWriter(ClassWriter.COMPUTE_MAXS);
        type.accept(writer);
        return writer.toByteArray();
    }

    /** Every jump lands on a frame. A call ends a block too, since it may throw. */
    private static void announceBlocks(MethodNode method, AbstractInsnNode[] original, int number) {
        AbstractInsnNode first = null;
        int count = 0;
        for (AbstractInsnNode instruction : original) {
            if (first == null && instruction.getOpcode() >= 0) {
                first = instruction;
            }
            count += CardBytecodes.of(instruction);
            boolean ends = instruction instanceof FrameNode || instruction instanceof JumpInsnNode
                    || instruction instanceof MethodInsnNode || instruction.getNext() == null;
            if (ends && first != null) {
                announceBlock(method, first, number, count);
                first = null;
                count = 0;
            }
        }
    }

    private static void announceBlock(
            MethodNode method, AbstractInsnNode first, int number, int count) {
        InsnList hook = new InsnList();
        hook.add(new LdcInsnNode(number));
        hook.add(new LdcInsnNode(count));
        hook.add(new MethodInsnNode(INVOKESTATIC, HOOKS, "bytecodes", "(II)V"));
        // Frames know an unfinished object by the label just before its "new".
        if (first.getOpcode() == NEW) {
            method.instructions.insert(first, hook);
        } else {
            method.instructions.insertBefore(first, hook);
        }
    }

    private void announceCalls(MethodNode method, AbstractInsnNode[] original, String caller) {
        for (AbstractInsnNode instruction : original) {
            if (instruction instanceof MethodInsnNode call) {
                api.calledBy(call).ifPresent(member -> {
                    int number = sites.member(member).orElseThrow(() -> new UnsupportedApplet(caller
                            + " calls " + member + ", which has neither a price nor a substitute"));
                    method.instructions.insertBefore(call, callHook(call, number, method.maxLocals));
                });
            }
        }
    }

    /** Parks the operands in spare locals, shows them to the hook, and puts them back. */
    private static InsnList callHook(MethodInsnNode call, int member, int spare) {
        List<Type> operands = new ArrayList<>(List.of(Type.getArgumentTypes(call.desc)));
        if (call.getOpcode() != INVOKESTATIC && !call.name.equals("<init>")) {
            operands.add(0, Type.getObjectType(call.owner));
        }
        InsnList hook = new InsnList();
        InsnList restore = new InsnList();
        for (int i = 0; i < operands.size(); i++) {
            hook.insert(new VarInsnNode(operands.get(i).getOpcode(ISTORE), spare + i));
            restore.add(new VarInsnNode(operands.get(i).getOpcode(ILOAD), spare + i));
        }
        hook.add(new LdcInsnNode(member));
        hook.add(firstOperands(restore, ALOAD, Call.REFERENCES, ACONST_NULL));
        hook.add(firstOperands(restore, ILOAD, Call.NUMBERS, ICONST_0));
        hook.add(new MethodInsnNode(INVOKESTATIC, HOOKS, "call", CALL_HOOK));
        hook.add(restore);
        return hook;
    }

    private static InsnList firstOperands(InsnList loads, int opcode, int count, int filler) {
        InsnList chosen = new InsnList();
        for (AbstractInsnNode load : loads) {
            if (load.getOpcode() == opcode && chosen.size() < count) {
                chosen.add(new VarInsnNode(opcode, ((VarInsnNode) load).var));
            }
        }
        while (chosen.size() < count) {
            chosen.add(new InsnNode(filler));
        }
        return chosen;
    }
}
