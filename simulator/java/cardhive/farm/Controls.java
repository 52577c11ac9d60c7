package cardhive.farm;

import java.io.IOException;
import java.util.List;

/** The parent's orders, each a line of the form {@code name card argument}. */
final class Controls {
    private Controls() { }

    /** Returns the figure asked for, or 0. */
    static long obey(String line, List<Reader> readers) throws IOException {
        String[] words = line.split(" ");
        Reader reader = readers.get(Integer.parseInt(words[1]));
        long argument = Long.parseLong(words[2]);
        switch (words[0]) {
            case "pull" -> reader.pull();
            case "insert" -> reader.insert();
            case "pull-during" -> reader.pullAfter(argument);
            case "cut-power" -> reader.card().cutPowerAt(argument);
            case "persistent-writes" -> {
                return reader.card().persistentWrites();
            }
            case "ram-used" -> {
                return reader.card().ramUsed();
            }
            default -> throw new IllegalArgumentException("unknown order " + words[0]);
        }
        return 0;
    }
}
