package cardhive.farm.memory;

import java.lang.reflect.Field;

/** Reflection on the applet's own fields, where access cannot be refused. */
public final class Fields {
    private Fields() { }

    public static Field find(Class<?> owner, String name) {
        try {
            return owner.getDeclaredField(name);
        } catch (NoSuchFieldException inherited) {
            return find(owner.getSuperclass(), name);
        }
    }

    public static Object read(Field field, Object target) {
        try {
            field.setAccessible(true);
            return field.get(target);
        } catch (IllegalAccessException impossible) {
            throw new AssertionError(impossible);
        }
    }

    public static void write(Field field, Object target, Object value) {
        try {
            field.setAccessible(true);
            field.set(target, value);
        } catch (IllegalAccessException impossible) {
            throw new AssertionError(impossible);
        }
    }
}
