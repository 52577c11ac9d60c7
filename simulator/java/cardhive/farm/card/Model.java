package cardhive.farm.card;

import java.util.Set;

/**
 * One kind of card.
 *
 * @param profile whose prices the card pays, or "instant"
 * @param ramBytes the RAM on offer to the applet
 * @param tight the smallest APDU buffer allowed, data in small pieces, and no extended APDUs
 * @param transientRsa whether RSA-CRT keys can live in RAM
 * @param lacks any of aes_ctr, ecdh_xy, rsa3072 and rsa4096
 */
public record Model(String profile, int ramBytes, boolean tight, boolean transientRsa,
        Set<String> lacks) {
    public Model lacking(Set<String> features) {
        return new Model(profile, ramBytes, tight, transientRsa, features);
    }

    public boolean metered() {
        return !profile.equals("instant");
    }

    int apduBufferBytes() {
        return tight ? 133 : 261;
    }

    /** The tight size is prime, so that pieces end in the middle of fields and blocks. */
    public short blockBytes() {
        return (short) (tight ? 23 : 254);
    }
}
