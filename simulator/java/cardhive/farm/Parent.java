package cardhive.farm;

import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** The process that started the farm, reached by lines on stdin and stdout. */
final class Parent {
    /** Sets our lines apart from the JVM's own warnings. */
    private static final String PREFIX = "farm ";

    private final BlockingQueue<String> lines = new LinkedBlockingQueue<>(16);
    private final PrintStream out =
            new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);

    Parent() {
        // jCardSim prints as it goes.
        System.setOut(new PrintStream(OutputStream.nullOutputStream()));
        new Thread(this::listen, "parent").start();
    }

    String nextLine() throws InterruptedException {
        return lines.take();
    }

    void tell(String line) {
        out.println(PREFIX + line.replace('\n', ' '));
    }

    /** Stdin ends with the parent, however it died. Saves are atomic, so a halt is safe. */
    private void listen() {
        var stdin = new InputStreamReader(System.in, StandardCharsets.UTF_8);
        try (var in = new BufferedReader(stdin)) {
            for (String line = in.readLine(); line != null; line = in.readLine()) {
                lines.put(line);
            }
        } catch (IOException | InterruptedException broken) {
            Runtime.getRuntime().halt(1);
        }
        Runtime.getRuntime().halt(0);
    }
}
