package cardhive.farm.crypto;

import cardhive.farm.memory.Memory;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import javacard.framework.JCSystem;

/** The named components of one key, all in RAM or all in persistent memory. */
public final class KeyParts {
    private final Memory memory;
    private final boolean persistent;
    private final Map<String, KeyPart> parts = new LinkedHashMap<>();

    /** {@code ramBytes} are charged only if there is an {@code event} that clears the key. */
    KeyParts(Memory memory, byte event, int ramBytes) {
        this.memory = memory;
        persistent = event == JCSystem.NOT_A_TRANSIENT_OBJECT;
        if (!persistent) {
            memory.ram().allocate(ramBytes, event, () -> parts.values().forEach(KeyPart::lose));
        }
    }

    /** What belongs in the card's image. */
    public Map<String, KeyPart> persistentParts() {
        return persistent ? Collections.unmodifiableMap(parts) : Map.of();
    }

    KeyPart add(String name, int maxBytes) {
        KeyPart part = new KeyPart(memory, maxBytes, persistent);
        parts.put(name, part);
        return part;
    }

    boolean allSet() {
        for (KeyPart part : parts.values()) {
            if (!part.isSet()) {
                return false;
            }
        }
        return true;
    }

    void clear() {
        parts.values().forEach(KeyPart::clear);
    }

    /** Equal to an earlier snapshot only if no part was written in between. */
    List<byte[]> snapshot() {
        List<byte[]> values = new ArrayList<>(parts.size());
        parts.values().forEach(part -> values.add(part.value()));
        return values;
    }
}
