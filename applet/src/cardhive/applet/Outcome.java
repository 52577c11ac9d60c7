package cardhive.applet;

/** The first byte of a sealed reply. Zero is unused, so that wiped memory never means yes. */
interface Outcome {
    byte OK = 1;
    byte WRONG_CODE = 2;
    byte BACKOFF = 3;
    byte LOCKED = 4;
    byte FORBIDDEN = 5;
    byte NEWER_GENERATION = 6;
    byte EXPIRED = 7;
    byte WRONG_USAGE = 8;
    byte WRONG_VERSION = 9;
    byte INVALID = 10;
    /** A result failed its check, or the engine refused the numbers. */
    byte FAULTY = 11;
}
