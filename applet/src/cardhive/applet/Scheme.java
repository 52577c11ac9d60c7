package cardhive.applet;

/** How a digest is signed. */
interface Scheme {
    byte PKCS1 = 1;
    byte PSS = 2;
    byte ECDSA = 3;
}
