package cardhive.applet;

/** The hashes that tokens and signatures name. */
interface Hash {
    byte SHA1 = 1;
    byte SHA256 = 2;
    byte SHA384 = 3;
    byte SHA512 = 4;
}
