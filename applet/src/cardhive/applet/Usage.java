package cardhive.applet;

/** The one thing that a key is for. */
interface Usage {
    byte SIGN = 1;
}
