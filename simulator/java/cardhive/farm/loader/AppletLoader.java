package cardhive.farm.loader;

import cardhive.farm.card.AppletCode;
import cardhive.farm.memory.Fields;
import cardhive.farm.memory.UnsupportedApplet;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.Set;
import javacard.framework.Applet;

/** One loader serves all cards, so the JIT compiles the applet once. Statics must be constant. */
public final class AppletLoader extends ClassLoader {
    private final ClassFiles files;

    private AppletLoader(ClassFiles files) {
        super(AppletLoader.class.getClassLoader());
        this.files = files;
    }

    public static AppletCode load(ClassFiles files, String mainClass, byte[] aid)
            throws ClassNotFoundException {
        AppletLoader loader = new AppletLoader(files);
        Set<Object> constants = Collections.newSetFromMap(new IdentityHashMap<>());
        for (String name : files.byName().keySet()) {
            collectConstants(loader.loadClass(name), constants);
        }
        Class<?> main = loader.loadClass(mainClass);
        if (!Applet.class.isAssignableFrom(main)) {
            throw new UnsupportedApplet(mainClass + " is not an applet");
        }
        return new AppletCode(main.asSubclass(Applet.class), aid, constants, files.hash());
    }

    @Override
    protected Class<?> findClass(String name) throws ClassNotFoundException {
        byte[] original = files.byName().get(name);
        if (original == null) {
            throw new ClassNotFoundException(name);
        }
        byte[] rewritten = Rewriter.rewrite(name, original);
        return defineClass(name, rewritten, 0, rewritten.length);
    }

    private static void collectConstants(Class<?> type, Set<Object> constants) {
        for (Field field : type.getDeclaredFields()) {
            Class<?> held = field.getType();
            if (!Modifier.isStatic(field.getModifiers()) || held.isPrimitive()) {
                continue;
            }
            if (!held.isArray() || !held.getComponentType().isPrimitive()) {
                throw new UnsupportedApplet("all cards would share the static object "
                        + type.getName() + "." + field.getName());
            }
            constants.add(Fields.read(field, null));
        }
    }
}
