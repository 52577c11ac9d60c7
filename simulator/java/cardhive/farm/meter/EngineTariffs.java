package cardhive.farm.meter;

import cardhive.farm.crypto.Engine;
import java.util.Collection;
import java.util.List;
import java.util.function.Function;
import java.util.function.ToIntFunction;
import java.util.stream.Stream;
import javacardx.crypto.Cipher;

/** The tariffs of ciphers, signatures, key agreements and digests. */
final class EngineTariffs {
    private static final String WITH_IV = "_with_iv";
    private static final String SEPARATE_OUTPUT = "_separate_output_256B_up";
    private static final int SEPARATE_OUTPUT_BYTES = 256;
    private static final String HASH = "MessageDigest.doFinal_per_padded_byte";
    private static final String HASH_MORE = "MessageDigest.update";

    private static final List<Algorithm> CIPHERS = Algorithm.CIPHERS.values().stream()
            .flatMap(cipher -> Stream.of(cipher, cipher.decrypting())).distinct().toList();
    private static final Collection<Algorithm> SIGNATURES = Algorithm.SIGNATURES.values();
    private static final Collection<Algorithm> AGREEMENTS = Algorithm.AGREEMENTS.values();

    private EngineTariffs() { }

    /** Any other member has one price, under its own name. */
    static Tariff of(String member) {
        return switch (member) {
            case "Cipher.init" -> init(member, CIPHERS,
                    call -> cipher(call, call.number0() == Cipher.MODE_DECRYPT));
            case "Signature.init" -> init(member, SIGNATURES, EngineTariffs::signature);
            case "KeyAgreement.init" -> new Tariff(rows(member, AGREEMENTS.stream()),
                    (call, meter) -> charge(meter, member, agreement(call), call.ref1(), 0));
            case "KeyAgreement.generateSecret" -> new Tariff(rows(member, AGREEMENTS.stream()),
                    (call, meter) -> charge(meter, member, agreement(call), engine(call).key(), 0));
            case "Cipher.update", "Cipher.doFinal" -> crypt(member);
            case "Signature.update" -> signMore(member);
            case "Signature.sign", "Signature.verify" -> sign(member, true);
            case "Signature.signPreComputedHash" -> sign("Signature.sign", false);
            case "MessageDigest.reset" -> digest(member, call -> 0);
            case "MessageDigest.update" -> digest(member, Call::number1);
            case "MessageDigest.doFinal" -> digest(HASH, call -> padded(call, digestName(call)));
            default -> Tariff.flat(member);
        };
    }

    private static Tariff init(
            String member, Collection<Algorithm> all, Function<Call, Algorithm> algorithm) {
        return new Tariff(join(rows(member, all.stream()), rows(member + WITH_IV, all.stream())),
                (call, meter) -> charge(meter, call.ref2() == null ? member : member + WITH_IV,
                        algorithm.apply(call), call.ref1(), 0));
    }

    private static Tariff crypt(String member) {
        List<String> rows = join(rows(member, CIPHERS.stream()),
                rows(member + SEPARATE_OUTPUT, CIPHERS.stream().filter(Algorithm::symmetric)));
        return new Tariff(rows, (call, meter) -> {
            Algorithm cipher = cipher(call, engine(call).decrypts());
            boolean separate = cipher.symmetric() && call.ref1() != call.ref2()
                    && call.number1() >= SEPARATE_OUTPUT_BYTES;
            charge(meter, separate ? member + SEPARATE_OUTPUT : member, cipher,
                    engine(call).key(), call.number1());
        });
    }

    private static Tariff signMore(String member) {
        List<String> rows = join(rows(member, SIGNATURES.stream().filter(Algorithm::symmetric)),
                digestRows(HASH_MORE));
        return new Tariff(rows, (call, meter) -> {
            Algorithm signature = signature(call);
            if (signature.symmetric()) {
                charge(meter, member, signature, engine(call).key(), call.number1());
            } else {
                meter.charge(HASH_MORE + "/" + signature.digest(), call.number1());
            }
        });
    }

    private static Tariff sign(String operation, boolean hashes) {
        List<String> rows = join(rows(operation, SIGNATURES.stream()), digestRows(HASH));
        return new Tariff(rows, (call, meter) -> {
            Algorithm signature = signature(call);
            charge(meter, operation, signature, engine(call).key(), call.number1());
            if (hashes && !signature.symmetric()) {
                meter.charge(HASH + "/" + signature.digest(), padded(call, signature.digest()));
            }
        });
    }

    private static Tariff digest(String operation, ToIntFunction<Call> length) {
        return new Tariff(digestRows(operation), (call, meter) ->
                meter.charge(operation + "/" + digestName(call), length.applyAsInt(call)));
    }

    /** The bytes of a hash's last call: its own and the padding. Earlier ones are paid for. */
    private static int padded(Call call, String digest) {
        int block = digest.equals("SHA-384") || digest.equals("SHA-512") ? 128 : 64;
        int leastPadding = 1 + block / 8;
        int earlier = engine(call).messageBytes();
        return (earlier + call.number1() + leastPadding + block - 1) / block * block - earlier;
    }

    private static void charge(
            Meter meter, String operation, Algorithm algorithm, Object key, int bytes) {
        algorithm.variant(key).ifPresentOrElse(
                variant -> meter.charge(operation + "/" + variant, bytes),
                () -> meter.charge("refused", 0));
    }

    private static Engine engine(Call call) {
        return (Engine) call.ref0();
    }

    private static Algorithm cipher(Call call, boolean decrypts) {
        Algorithm cipher = Algorithm.CIPHERS.get(engine(call).getAlgorithm());
        return decrypts ? cipher.decrypting() : cipher;
    }

    private static Algorithm signature(Call call) {
        return Algorithm.SIGNATURES.get(engine(call).getAlgorithm());
    }

    private static Algorithm agreement(Call call) {
        return Algorithm.AGREEMENTS.get(engine(call).getAlgorithm());
    }

    private static String digestName(Call call) {
        return Algorithm.DIGESTS.get(engine(call).getAlgorithm());
    }

    private static List<String> rows(String operation, Stream<Algorithm> algorithms) {
        return Tariffs.rows(operation, algorithms.flatMap(Algorithm::variants));
    }

    private static List<String> digestRows(String operation) {
        return Tariffs.rows(operation, Algorithm.DIGESTS.values().stream());
    }

    private static List<String> join(List<String> first, List<String> second) {
        return Stream.concat(first.stream(), second.stream()).toList();
    }
}
