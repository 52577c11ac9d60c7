package cardhive.subset;

import static org.objectweb.asm.Opcodes.ACC_STATIC;
import static org.objectweb.asm.Opcodes.ANEWARRAY;
import static org.objectweb.asm.Opcodes.MULTIANEWARRAY;
import static org.objectweb.asm.Opcodes.NEW;
import static org.objectweb.asm.Opcodes.NEWARRAY;

import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;

/** A card may never reclaim memory, so everything is allocated once, at install. */
final class AllocationRule implements Rule {
    private static final Set<Integer> ALLOCATING = Set.of(NEW, NEWARRAY, ANEWARRAY, MULTIANEWARRAY);
    private static final Pattern FACTORY = Pattern.compile("make\\w+Array|get\\w*Instance|buildKey");

    /** What the card calls on an installed applet, even if a constructor calls it too. */
    private static final Set<String> CALLBACKS =
            Set.of("process", "select", "deselect", "getShareableInterfaceObject", "uninstall");

    @Override
    public void check(Program program, Report report) {
        CallGraph calls = new CallGraph(program);
        List<Method> methods = program.methods();
        Set<Method> atInstall =
                calls.reachableFrom(methods.stream().filter(AllocationRule::startsInstall).toList());

        // Callbacks come first, since the applet's own are the most telling entries to name.
        List<Method> entries = Stream.concat(
                methods.stream().filter(method -> isCallback(program, method)),
                methods.stream().filter(method -> !atInstall.contains(method))).toList();
        Set<Method> checked = new HashSet<>();
        for (Method entry : entries) {
            for (Method method : calls.reachableFrom(List.of(entry))) {
                if (checked.add(method)) {
                    refuseAllocations(program, method, entry, report);
                }
            }
        }
    }

    private static boolean startsInstall(Method method) {
        String name = method.node().name;
        return name.equals("<init>")
                || method.isStaticInitialiser()
                || name.equals("install") && method.has(ACC_STATIC) && method.node().desc.equals("([BSB)V");
    }

    private static boolean isCallback(Program program, Method method) {
        return CALLBACKS.contains(method.node().name)
                && program.lineage(method.owner().name).contains("javacard/framework/Applet");
    }

    private static void refuseAllocations(Program program, Method method, Method entry, Report report) {
        for (AbstractInsnNode instruction : method.code()) {
            allocator(program, instruction).ifPresent(allocator -> report.add(
                    method.placeOf(instruction),
                    allocator + " allocates after install, by way of " + entry));
        }
    }

    private static Optional<String> allocator(Program program, AbstractInsnNode instruction) {
        if (instruction instanceof MethodInsnNode call) {
            boolean isFactory = !program.contains(call.owner) && FACTORY.matcher(call.name).matches();
            return isFactory ? Optional.of(call.name) : Optional.empty();
        }
        return ALLOCATING.contains(instruction.getOpcode()) ? Optional.of("new") : Optional.empty();
    }
}
