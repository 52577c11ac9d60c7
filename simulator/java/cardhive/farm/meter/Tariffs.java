package cardhive.farm.meter;

import cardhive.farm.crypto.CardKey;
import cardhive.farm.crypto.CardKeyPair;
import java.util.List;
import java.util.function.BiFunction;
import java.util.function.ToIntFunction;
import java.util.stream.Stream;

/** Finds the tariff of an API member, which is named like {@code Util.arrayCopy}. */
final class Tariffs {
    private Tariffs() { }

    static Tariff of(String member) {
        return switch (member) {
            case "Util.arrayCopy", "Util.arrayCopyNonAtomic" -> copy(member);
            case "Util.arrayFillNonAtomic" -> write(member, Call::number1);
            case "Util.setShort" -> write(member, call -> Short.BYTES);
            case "Util.arrayCompare" -> compare(member);
            case "RandomData.generateData" -> random(member + "/SECURE_RANDOM");
            case "Key.clearKey" -> clearKey();
            case "KeyPair.genKeyPair" -> generate(member);
            default -> member.matches("(AES|EC|RSA)\\w*Key\\.[gs]et\\w+")
                    ? keyPart(member)
                    : EngineTariffs.of(member);
        };
    }

    private static Tariff copy(String member) {
        return byMemory(member, List.of("RAM", "EEPROM2RAM", "RAM2EEPROM"), Call::number2,
                (call, meter) -> !meter.inRam(call.ref1()) ? "RAM2EEPROM"
                        : meter.inRam(call.ref0()) ? "RAM" : "EEPROM2RAM");
    }

    private static Tariff write(String member, ToIntFunction<Call> length) {
        return byMemory(member, List.of("RAM", "EEPROM"), length,
                (call, meter) -> meter.inRam(call.ref0()) ? "RAM" : "EEPROM");
    }

    private static Tariff compare(String member) {
        return byMemory(member, List.of("RAM", "EEPROM"), Call::number2, (call, meter) ->
                meter.inRam(call.ref0()) && meter.inRam(call.ref1()) ? "RAM" : "EEPROM");
    }

    private static Tariff byMemory(String member, List<String> memories, ToIntFunction<Call> length,
            BiFunction<Call, Meter, String> memory) {
        return new Tariff(rows(member, memories.stream()), (call, meter) ->
                meter.charge(member + "/" + memory.apply(call, meter), length.applyAsInt(call)));
    }

    private static Tariff random(String row) {
        return new Tariff(List.of(row), (call, meter) -> meter.charge(row, call.number1()));
    }

    private static Tariff keyPart(String member) {
        Stream<String> variants = Stream.of(KeyKind.values())
                .filter(kind -> member.startsWith(kind.family()))
                .filter(kind -> kind.family().equals("EC") || member.startsWith(kind.api + "."))
                .flatMap(KeyKind::allStored);
        return new Tariff(rows(member, variants), (call, meter) ->
                meter.charge(member + "/" + KeyKind.stored((CardKey) call.ref0()), 0));
    }

    private static Tariff clearKey() {
        List<String> rows = Stream.of(KeyKind.values())
                .flatMap(kind -> rows(kind.api + ".clearKey", kind.allStored()).stream()).toList();
        return new Tariff(rows, (call, meter) -> {
            CardKey key = (CardKey) call.ref0();
            meter.charge(KeyKind.of(key).api + ".clearKey/" + KeyKind.stored(key), 0);
        });
    }

    private static Tariff generate(String member) {
        Stream<String> variants = Stream.of(KeyKind.RSA_CRT, KeyKind.RSA_PRIVATE, KeyKind.EC_FP)
                .flatMap(kind -> kind.sized(kind.name()));
        return new Tariff(rows(member, variants), (call, meter) -> {
            CardKey key = (CardKey) ((CardKeyPair) call.ref0()).getPrivate();
            KeyKind kind = KeyKind.of(key);
            meter.charge(member + "/" + kind + "/" + kind.pricedBits(key), 0);
        });
    }

    static List<String> rows(String operation, Stream<String> variants) {
        return variants.map(variant -> operation + "/" + variant).toList();
    }
}
