package com.licel.jcardsim.crypto;

import java.security.SecureRandom;

/**
 * Takes the place of jCardSim's class of this name, an unseeded generator from which its signatures
 * draw their nonces and salts.
 */
final class SecureRandomNullProvider extends SecureRandom {
    private static final long serialVersionUID = 1;
}
