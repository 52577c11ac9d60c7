package cardhive.applet;

/** The one thing that a key is for. Each is a bit, so that tables can hold sets of them. */
interface Usage {
    byte SIGN = 0x01;
    byte DECRYPT = 0x02;
    byte DERIVE = 0x04;
    byte OPRF = 0x08;
    byte UPDATABLE = 0x10;
    byte MAC = 0x20;
    byte WRAP = 0x40;
    byte MODEXP = (byte) 0x80;
}
