package cardhive.subset;

import static org.objectweb.asm.Opcodes.ACC_ABSTRACT;
import static org.objectweb.asm.Opcodes.ACC_INTERFACE;
import static org.objectweb.asm.Opcodes.ACC_NATIVE;
import static org.objectweb.asm.Opcodes.ACC_SYNCHRONIZED;
import static org.objectweb.asm.Opcodes.ACC_TRANSIENT;
import static org.objectweb.asm.Opcodes.ACC_VARARGS;
import static org.objectweb.asm.Opcodes.ACC_VOLATILE;
import static org.objectweb.asm.Opcodes.INVOKEDYNAMIC;
import static org.objectweb.asm.Opcodes.MONITORENTER;

import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.FieldNode;

/** A card has no threads, serialisation or native code, and lacks Java's later syntax. */
final class KeywordRule implements Rule {
    @Override
    public void check(Program program, Report report) {
        for (ClassNode type : program.classes()) {
            for (FieldNode field : type.fields) {
                if ((field.access & (ACC_VOLATILE | ACC_TRANSIENT)) != 0) {
                    report.add(new Place.Declaration(type, field.name),
                            "field " + field.name + " is volatile or transient");
                }
            }
        }
        program.methods().forEach(method -> check(method, report));
    }

    private static void check(Method method, Report report) {
        if (method.has(ACC_SYNCHRONIZED)) {
            report.add(method.place(), method + " is synchronized");
        }
        if (method.has(ACC_NATIVE)) {
            report.add(method.place(), method + " is native");
        }
        if (method.has(ACC_VARARGS)) {
            report.add(method.place(), method + " takes a variable number of arguments");
        }
        if ((method.owner().access & ACC_INTERFACE) != 0 && !method.has(ACC_ABSTRACT)) {
            report.add(method.place(), "an interface cannot hold code");
        }
        for (AbstractInsnNode instruction : method.code()) {
            if (instruction.getOpcode() == MONITORENTER) {
                report.add(method.placeOf(instruction), "a block is synchronized");
            } else if (instruction.getOpcode() == INVOKEDYNAMIC) {
                report.add(method.placeOf(instruction), "cards lack lambdas and method references");
            }
        }
    }
}
