package cardhive.farm;

/** How modelled time becomes real time, for the whole farm. */
final class Pace {
    private static final double NANOS_PER_MS = 1e6;

    private volatile double scale;

    /** {@code scale} is the real time that a unit of modelled time takes: 0 for no delay. */
    Pace(double scale) {
        this.scale = scale;
    }

    void set(double newScale) {
        scale = newScale;
    }

    long nanos(double modelledMs) {
        return Math.round(modelledMs * NANOS_PER_MS * scale);
    }
}
