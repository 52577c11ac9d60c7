package cardhive.applet;

/** How a digest is signed. */
interface Scheme {
    byte PKCS1 = 1;
}
