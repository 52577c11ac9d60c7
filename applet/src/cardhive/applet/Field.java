package cardhive.applet;

/** What the data of EXECUTE is made of. */
interface Field {
    byte CONTEXT = 1;
    byte BLOB = 2;
    byte KEY_HEAD = 3;
    byte KEY_PART = 4;
    byte REQUEST = 5;
}
