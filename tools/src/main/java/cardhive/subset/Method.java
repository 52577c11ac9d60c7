package cardhive.subset;

import java.util.Optional;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.LineNumberNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.VarInsnNode;

/** A method of the program, with the class that declares it. */
record Method(ClassNode owner, MethodNode node) {
    InsnList code() {
        return node.instructions;
    }

    boolean has(int modifier) {
        return (node.access & modifier) != 0;
    }

    boolean isStaticInitialiser() {
        return node.name.equals("<clinit>");
    }

    /** The type of the variable that an instruction names, unless javac made the variable up. */
    Optional<Type> declaredType(VarInsnNode access) {
        int position = code().indexOf(access);
        return node.localVariables.stream()
                .filter(variable -> variable.index == access.var)
                .filter(variable -> code().indexOf(variable.start) <= position)
                .filter(variable -> position < code().indexOf(variable.end))
                .map(variable -> Type.getType(variable.desc))
                .findFirst();
    }

    /** The first line of the body, if there is one. */
    Place place() {
        for (AbstractInsnNode instruction : code()) {
            if (instruction instanceof LineNumberNode number) {
                return new Place.Line(owner, number.line);
            }
        }
        return new Place.Declaration(owner, node.name);
    }

    Place placeOf(AbstractInsnNode instruction) {
        for (AbstractInsnNode at = instruction; at != null; at = at.getPrevious()) {
            if (at instanceof LineNumberNode number) {
                return new Place.Line(owner, number.line);
            }
        }
        return place();
    }

    @Override
    public String toString() {
        return Names.simple(owner.name) + "." + node.name;
    }
}
