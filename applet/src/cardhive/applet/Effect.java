package cardhive.applet;

/** What an answer tells the controller to do with its store. */
interface Effect {
    byte NONE = 0;
    byte UPDATE = 1;
    byte CREATE = 2;
    byte DELETE = 3;
    byte RESTORE = 4;
    /** As NONE, but the operation did not take place, and its audit record says so. */
    byte REFUSED = 5;
}
