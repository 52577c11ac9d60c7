package cardhive.farm.image;

import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.WRITE;

import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileAttribute;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Locale;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** The folder of a farm's images, held by one JVM at a time. */
public final class ImageFolder implements AutoCloseable {
    static final FileAttribute<?> OWNER_ONLY =
            PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rw-------"));

    private static final Pattern IMAGE_NAME = Pattern.compile("card-([0-9]{4})\\.image");
    private static final int LOCK_ATTEMPTS = 100;
    private static final int LOCK_PAUSE_MS = 50;

    private final Path folder;
    private final FileChannel lock;

    /** Waits a little, since the JVM of a parent that was just killed may still be saving. */
    public ImageFolder(Path folder) throws IOException, InterruptedException {
        this.folder = folder;
        lock = FileChannel.open(folder.resolve("images.lock"), Set.of(CREATE, WRITE), OWNER_ONLY);
        for (int attempt = 1; lock.tryLock() == null; attempt++) {
            if (attempt == LOCK_ATTEMPTS) {
                lock.close();
                throw new IOException("another farm is using " + folder);
            }
            Thread.sleep(LOCK_PAUSE_MS);
        }
    }

    public Path file(int index) {
        return folder.resolve(String.format(Locale.ROOT, "card-%04d.image", index));
    }

    /** One past the highest index, so a missing image fails to load and is not made anew. */
    public int count() throws IOException {
        try (Stream<Path> files = Files.list(folder)) {
            return files.map(file -> IMAGE_NAME.matcher(file.getFileName().toString()))
                    .filter(Matcher::matches)
                    .mapToInt(name -> Integer.parseInt(name.group(1)) + 1)
                    .max()
                    .orElse(0);
        }
    }

    @Override
    public void close() throws IOException {
        lock.close();
    }
}
