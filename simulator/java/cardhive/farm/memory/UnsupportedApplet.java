package cardhive.farm.memory;

/** The applet did something that a card image could not record. The message holds no card data. */
public final class UnsupportedApplet extends Error {
    private static final long serialVersionUID = 1;

    public UnsupportedApplet(String message) {
        super(message);
    }
}
