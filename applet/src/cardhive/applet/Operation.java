package cardhive.applet;

/** What a sealed request asks for. */
interface Operation {
    byte VERIFY = 1;
    byte RESYNC = 2;
    byte UNLOCK = 3;
    byte DESCRIBE = 4;
    byte DELETE = 5;
    byte RESTORE = 6;
    byte CREATE_TOKEN = 7;
    byte GENERATE_KEY = 8;
    byte SIGN = 9;
    byte PUBLIC_KEY = 10;
}
