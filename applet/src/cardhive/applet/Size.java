package cardhive.applet;

/** Sizes in bytes. */
interface Size {
    short BLOCK = 16;
    short TAG = 16;
    short NONCE = 12;
    short HASH = 32;
    short SCALAR = 32;
    short POINT = 65;
    short CARD_ID = 16;
    short TENANT = 16;
    short GENERATION = 4;
    short OBJECT = 12;
    short INSTANCE = 8;
    short VERSION = 4;
    short CLOCK = 4;
}
