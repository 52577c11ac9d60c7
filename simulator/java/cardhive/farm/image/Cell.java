package cardhive.farm.image;

import cardhive.farm.crypto.KeyPart;
import cardhive.farm.memory.Fields;
import cardhive.farm.memory.UnsupportedApplet;
import cardhive.farm.memory.Wear;
import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.nio.ByteBuffer;

/** One place in persistent memory: a field, an array, or a part of a key. */
sealed interface Cell {
    /** The letter that stands for this type of cell in an image. */
    char kind();

    byte[] read();

    boolean accepts(int length);

    void restore(byte[] value);

    long writes(Wear wear);

    record OfField(Object owner, Field field, Primitive type) implements Cell {
        @Override public char kind() { return type.letter; }
        @Override public boolean accepts(int length) { return length == type.bytes; }
        @Override public long writes(Wear wear) { return wear.ofField(owner, field); }

        @Override
        public byte[] read() {
            ByteBuffer out = ByteBuffer.allocate(type.bytes);
            type.put(out, Fields.read(field, owner));
            return out.array();
        }

        @Override
        public void restore(byte[] value) {
            Fields.write(field, owner, type.get(ByteBuffer.wrap(value)));
        }
    }

    /** An array may have grown since the image was saved. Its tail then stays as installed. */
    record OfArray(Object array, Primitive type) implements Cell {
        @Override public long writes(Wear wear) { return wear.ofArray(array); }

        @Override
        public char kind() {
            return Character.toLowerCase(type.letter);
        }

        @Override
        public boolean accepts(int length) {
            return length % type.bytes == 0 && length / type.bytes <= Array.getLength(array);
        }

        @Override
        public byte[] read() {
            if (array instanceof byte[] bytes) {
                return bytes.clone();
            }
            ByteBuffer out = ByteBuffer.allocate(type.bytes * Array.getLength(array));
            for (int i = 0; out.hasRemaining(); i++) {
                type.put(out, Array.get(array, i));
            }
            return out.array();
        }

        @Override
        public void restore(byte[] value) {
            ByteBuffer in = ByteBuffer.wrap(value);
            for (int i = 0; in.hasRemaining(); i++) {
                Array.set(array, i, type.get(in));
            }
        }
    }

    record OfKey(KeyPart part) implements Cell {
        @Override public char kind() { return 'K'; }
        @Override public byte[] read() { return part.value(); }
        @Override public boolean accepts(int length) { return length <= part.maxBytes(); }
        @Override public void restore(byte[] value) { part.restore(value); }
        @Override public long writes(Wear wear) { return wear.ofKeyPart(part); }
    }

    enum Primitive {
        BOOLEAN('Z', 1), BYTE('B', 1), SHORT('S', 2);

        final char letter;
        final int bytes;

        Primitive(char letter, int bytes) {
            this.letter = letter;
            this.bytes = bytes;
        }

        static Primitive of(Class<?> type, String path) {
            for (Primitive primitive : values()) {
                if (primitive.letter == type.descriptorString().charAt(0)) {
                    return primitive;
                }
            }
            throw new UnsupportedApplet("an image cannot hold " + path + ", of type " + type);
        }

        void put(ByteBuffer out, Object value) {
            switch (this) {
                case BOOLEAN -> out.put((byte) ((Boolean) value ? 1 : 0));
                case BYTE -> out.put((Byte) value);
                case SHORT -> out.putShort((Short) value);
            }
        }

        Object get(ByteBuffer in) {
            return switch (this) {
                case BOOLEAN -> in.get() != 0;
                case BYTE -> in.get();
                case SHORT -> in.getShort();
            };
        }
    }
}
