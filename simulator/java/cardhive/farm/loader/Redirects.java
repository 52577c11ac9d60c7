package cardhive.farm.loader;

import cardhive.farm.hooks.ApduCalls;
import cardhive.farm.hooks.CryptoCalls;
import cardhive.farm.hooks.Replaces;
import cardhive.farm.hooks.SystemCalls;
import cardhive.farm.hooks.UtilCalls;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;

/** Which API calls go to a hook instead, gathered from the {@link Replaces} annotations. */
final class Redirects {
    private record Call(String owner, String name, String descriptor) { }

    private static final Map<Call, Method> HOOKS = new HashMap<>();

    static {
        List.of(ApduCalls.class, SystemCalls.class, UtilCalls.class).forEach(Redirects::add);
        List.of(CryptoCalls.class.getClasses()).forEach(Redirects::add);
    }

    private Redirects() { }

    /** The hook for a call, or null if the call stays as it is. */
    static Method find(int opcode, String owner, String name, String descriptor) {
        String asStatic = opcode == Opcodes.INVOKESTATIC
                ? descriptor
                : "(L" + owner + ";" + descriptor.substring(1);
        return HOOKS.get(new Call(owner, name, asStatic));
    }

    private static void add(Class<?> hooks) {
        String owner = Type.getInternalName(hooks.getAnnotation(Replaces.class).value());
        for (Method hook : hooks.getDeclaredMethods()) {
            if (Modifier.isPublic(hook.getModifiers())) {
                HOOKS.put(new Call(owner, hook.getName(), Type.getMethodDescriptor(hook)), hook);
            }
        }
    }
}
