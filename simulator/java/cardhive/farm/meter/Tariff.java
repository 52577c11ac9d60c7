package cardhive.farm.meter;

import java.util.List;
import java.util.function.BiConsumer;

/** How an API member is charged, and every row that this can come to. */
record Tariff(List<String> rows, BiConsumer<Call, Meter> charge) {
    static Tariff flat(String row) {
        return new Tariff(List.of(row), (call, meter) -> meter.charge(row, 0));
    }
}
