package cardhive.applet;

import javacard.security.ECPrivateKey;

/** A tenant's P-256 key. As a key object, its point would need a second copy of the curve. */
final class CurvePlace {
    final ECPrivateKey secret = P256.newPrivateKey();
    final byte[] point = new byte[Size.POINT];
}
