package cardhive.subset;

import static org.objectweb.asm.Opcodes.INVOKEINTERFACE;
import static org.objectweb.asm.Opcodes.INVOKEVIRTUAL;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;

/** Which methods of the program may call which. A virtual call may reach any override. */
final class CallGraph {
    private final Map<Method, Set<Method>> callees = new HashMap<>();

    CallGraph(Program program) {
        for (Method method : program.methods()) {
            Set<Method> targets = new HashSet<>();
            for (AbstractInsnNode instruction : method.code()) {
                if (instruction instanceof MethodInsnNode call) {
                    receivers(program, call)
                            .flatMap(receiver -> program.resolve(receiver, call.name, call.desc).stream())
                            .forEach(targets::add);
                }
            }
            callees.put(method, targets);
        }
    }

    private static Stream<String> receivers(Program program, MethodInsnNode call) {
        if (call.getOpcode() != INVOKEVIRTUAL && call.getOpcode() != INVOKEINTERFACE) {
            return Stream.of(call.owner);
        }
        return program.classes().stream()
                .map(type -> type.name)
                .filter(name -> program.lineage(name).contains(call.owner));
    }

    /** The given methods, and all that they may call, however indirectly. */
    Set<Method> reachableFrom(List<Method> entries) {
        Set<Method> reached = new HashSet<>(entries);
        Deque<Method> pending = new ArrayDeque<>(entries);
        while (!pending.isEmpty()) {
            callees.get(pending.remove()).stream().filter(reached::add).forEach(pending::add);
        }
        return reached;
    }
}
