package cardhive.farm.loader;

import cardhive.farm.image.Sha256;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.util.Collections;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;

/** The class files of one package and those below it, by class name. */
public record ClassFiles(SortedMap<String, byte[]> byName) {
    private static final String SUFFIX = ".class";
    private static final String JAR_FOLDER = "applet/";

    public static ClassFiles inFolder(Path root, String packageName) throws IOException {
        SortedMap<String, byte[]> found = new TreeMap<>();
        try (Stream<Path> files = Files.walk(root.resolve(packageName.replace('.', '/')))) {
            for (Path file : files.filter(path -> path.toString().endsWith(SUFFIX)).toList()) {
                found.put(className(root.relativize(file).toString()), Files.readAllBytes(file));
            }
        }
        return new ClassFiles(found);
    }

    public static ClassFiles inFarmJar(Path jar, String packageName) throws IOException {
        SortedMap<String, byte[]> found = new TreeMap<>();
        String prefix = JAR_FOLDER + packageName.replace('.', '/') + "/";
        try (ZipFile zip = new ZipFile(jar.toFile())) {
            for (ZipEntry entry : Collections.list(zip.entries())) {
                if (entry.getName().startsWith(prefix) && entry.getName().endsWith(SUFFIX)) {
                    found.put(className(entry.getName().substring(JAR_FOLDER.length())),
                            zip.getInputStream(entry).readAllBytes());
                }
            }
        }
        return new ClassFiles(found);
    }

    /** SHA-256 over each name and file in order, each after its length. */
    byte[] hash() {
        MessageDigest digest = Sha256.create();
        byName.forEach((name, content) -> {
            for (byte[] part : new byte[][] {name.getBytes(StandardCharsets.UTF_8), content}) {
                digest.update(ByteBuffer.allocate(Integer.BYTES).putInt(part.length).array());
                digest.update(part);
            }
        });
        return digest.digest();
    }

    private static String className(String path) {
        return path.substring(0, path.length() - SUFFIX.length()).replace('/', '.');
    }
}
