package cardhive.farm.loader;

import java.lang.reflect.Method;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.MethodInsnNode;

/** Tells a call into the API from one within the applet. The class that a call names may inherit. */
final class ApiMembers {
    private final Map<String, ClassNode> appletClasses = new HashMap<>();

    ApiMembers(ClassFiles files) {
        for (byte[] file : files.byName().values()) {
            ClassNode node = new ClassNode();
            new ClassReader(file).accept(node, ClassReader.SKIP_CODE);
            appletClasses.put(node.name, node);
        }
    }

    /** Such as {@code Key.clearKey} or {@code KeyPair.new}. Empty for the applet's own methods. */
    Optional<String> calledBy(MethodInsnNode call) {
        if (declaredByApplet(call.owner, call)) {
            return Optional.empty();
        }
        String owner = call.owner;
        if (call.name.equals("<init>")) {
            return Optional.of(simpleName(owner) + ".new");
        }
        return Optional.of(
                simpleName(declarers(owner, call).findFirst().orElse(owner)) + "." + call.name);
    }

    static String simpleName(String internalName) {
        return internalName.substring(internalName.lastIndexOf('/') + 1);
    }

    private boolean declaredByApplet(String owner, MethodInsnNode call) {
        ClassNode node = appletClasses.get(owner);
        return node != null && (node.methods.stream()
                .anyMatch(method -> method.name.equals(call.name) && method.desc.equals(call.desc))
                || parents(node).anyMatch(parent -> declaredByApplet(parent, call)));
    }

    private Stream<String> declarers(String owner, MethodInsnNode call) {
        ClassNode node = appletClasses.get(owner);
        if (node != null) {
            return parents(node).flatMap(parent -> declarers(parent, call));
        }
        try {
            Class<?> type = Class.forName(
                    owner.replace('/', '.'), false, ApiMembers.class.getClassLoader());
            return Stream.concat(Stream.of(type.getDeclaredMethods()), Stream.of(type.getMethods()))
                    .filter(method -> method.getName().equals(call.name)
                            && Type.getMethodDescriptor(method).equals(call.desc))
                    .map(Method::getDeclaringClass).map(Type::getInternalName);
        } catch (ClassNotFoundException foreign) {
            return Stream.empty();
        }
    }

    private static Stream<String> parents(ClassNode node) {
        return Stream.concat(Stream.of(node.superName), node.interfaces.stream());
    }
}
