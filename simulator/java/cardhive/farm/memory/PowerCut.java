package cardhive.farm.memory;

/** Unwinds the applet when the power fails. Catching it is no use: all later writes fail too. */
public final class PowerCut extends Error {
    private static final long serialVersionUID = 1;

    PowerCut() {
        super(null, null, false, false);
    }
}
