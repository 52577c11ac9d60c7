package cardhive.farm;

import cardhive.farm.memory.UnsupportedApplet;
import javacard.framework.CardRuntimeException;

/** Describes what an applet threw. Messages are left out, since even an index can be a secret. */
final class Traces {
    private Traces() { }

    static String summary(Throwable thrown) {
        if (thrown instanceof UnsupportedApplet) {
            return thrown.getMessage();
        }
        String name = thrown.getClass().getName();
        return thrown instanceof CardRuntimeException card
                ? name + " with reason " + card.getReason()
                : name;
    }

    /** An unsupported applet is always reported, as it would behave differently on a card. */
    static void report(int card, Throwable thrown, boolean stackTraces) {
        if (!stackTraces && !(thrown instanceof UnsupportedApplet)) {
            return;
        }
        StringBuilder text = new StringBuilder("card " + card + ": " + summary(thrown));
        for (StackTraceElement frame : thrown.getStackTrace()) {
            text.append("\n    at ").append(frame);
        }
        System.err.println(text);
    }
}
