package cardhive.subset;

import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** The part of the Java Card 3.0.4 API that the applet may use, as api.txt lists it. */
final class ApiList {
    static final String SOURCE = "tools/src/main/resources/cardhive/subset/api.txt";

    private record Entry(List<String> parents, Set<String> signatures) {}

    private final Map<String, Entry> classes = new HashMap<>();

    private ApiList() {}

    static ApiList load() throws IOException {
        try (InputStream stream = ApiList.class.getResourceAsStream("api.txt")) {
            return parse(new String(stream.readAllBytes(), StandardCharsets.UTF_8));
        }
    }

    private static ApiList parse(String text) {
        ApiList list = new ApiList();
        Set<String> signatures = new HashSet<>();
        for (String line : text.lines().filter(l -> !l.isBlank() && !l.startsWith("#")).toList()) {
            if (line.startsWith(" ")) {
                signatures.add(line.strip());
            } else {
                List<String> names = List.of(line.strip().split(" extends |, "));
                signatures = new HashSet<>();
                list.classes.put(names.get(0), new Entry(names.subList(1, names.size()), signatures));
            }
        }
        return list;
    }

    boolean hasClass(String className) {
        return classes.containsKey(className);
    }

    /** Whether a class is listed with this method, or inherits it from one that is. */
    boolean hasMethod(String className, String signature) {
        Entry entry = classes.get(className);
        return entry != null
                && (entry.signatures().contains(signature)
                        || entry.parents().stream().anyMatch(parent -> hasMethod(parent, signature)));
    }
}
