package cardhive.subset;

import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.objectweb.asm.tree.ClassNode;

/** Somewhere in the source of a class. */
sealed interface Place {
    ClassNode type();

    /** The line number, given the lines of the source file. */
    int lineIn(List<String> source);

    /** The source file, relative to the source folder. */
    default String file() {
        String name = type().name;
        return name.substring(0, name.lastIndexOf('/') + 1) + type().sourceFile;
    }

    record Line(ClassNode type, int number) implements Place {
        @Override
        public int lineIn(List<String> source) {
            return number;
        }
    }

    /** A class file has line numbers only for code, so a declaration is looked up in the source. */
    record Declaration(ClassNode type, String name) implements Place {
        @Override
        public int lineIn(List<String> source) {
            Pattern afterItsType = Pattern.compile("^[^/*(=]*[\\w\\],] " + Pattern.quote(name) + "\\b");
            return 1 + IntStream.range(0, source.size())
                    .filter(index -> afterItsType.matcher(source.get(index)).find())
                    .findFirst()
                    .orElse(0);
        }
    }
}
