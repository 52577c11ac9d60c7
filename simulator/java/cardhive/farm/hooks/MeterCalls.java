package cardhive.farm.hooks;

import cardhive.farm.card.CardRuntime;
import cardhive.farm.meter.Call;
import cardhive.farm.meter.Meter;

/** What a metered applet calls before it does any work. A mixed farm has cards without a meter. */
public final class MeterCalls {
    private MeterCalls() { }

    public static void bytecodes(int method, int count) {
        Meter meter = CardRuntime.current().meter();
        if (meter != null) {
            meter.bytecodes(method, count);
        }
    }

    public static void call(
            int member, Object ref0, Object ref1, Object ref2, int first, int second, int third) {
        Meter meter = CardRuntime.current().meter();
        if (meter != null) {
            meter.call(member, new Call(ref0, ref1, ref2, first, second, third));
        }
    }
}
