package cardhive.applet;

/** What a blob holds. */
interface ObjectType {
    byte HOTP = 0x01;
    byte TOTP = 0x02;
    byte RSA2048 = 0x10;
    byte CONTEXT = 0x7F;
}
