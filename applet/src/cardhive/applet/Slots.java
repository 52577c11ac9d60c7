package cardhive.applet;

/** As many slots as fit in the RAM that is free. */
final class Slots {
    private static final byte MAX_COUNT = 16;
    /** Left for the platform, which may take RAM when an engine is first used. */
    private static final short SPARE_BYTES = 16;

    final byte count;
    final Slot[] all = new Slot[MAX_COUNT];

    Slots(Ram ram) {
        short before = Ram.free();
        all[0] = new Slot(ram);
        short needed = (short) (before - Ram.free() + SPARE_BYTES);
        byte made = 1;
        while (made < MAX_COUNT && Ram.free() >= needed) {
            all[made++] = new Slot(ram);
        }
        count = made;
    }

    /** For work that needs engines but has no context. */
    Slot any() {
        return all[0];
    }

    void dropAll() {
        for (byte i = 0; i < count; i++) {
            all[i].drop();
        }
    }
}
