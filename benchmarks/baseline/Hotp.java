package baseline;

import javacard.framework.JCSystem;
import javacard.framework.Util;
import javacard.security.MessageDigest;

/** RFC 4226 with six digits and a 16-byte key. The paper's card has no HMAC of its own. */
final class Hotp {
    static final short KEY = 16;
    static final short COUNTER = 8;

    private static final short BLOCK = 64;
    private static final short DIGEST = 20;
    private static final byte IPAD = 0x36;
    private static final byte OPAD = 0x5C;
    /** The outer message is at 0, and the inner one here. */
    private static final short INNER = BLOCK + DIGEST;

    private final MessageDigest sha1 = MessageDigest.getInstance(MessageDigest.ALG_SHA, false);
    private final byte[] messages = JCSystem.makeTransientByteArray(
            (short) (INNER + BLOCK + COUNTER), JCSystem.CLEAR_ON_RESET);

    /** Past the key, the pads never change. */
    void wake() {
        Util.arrayFillNonAtomic(messages, (short) 0, BLOCK, OPAD);
        Util.arrayFillNonAtomic(messages, INNER, BLOCK, IPAD);
    }

    /** Whether the code, as three base-100 digits, is the one for this key and counter. */
    boolean matches(byte[] buffer, short key, short counter, short code) {
        byte[] m = messages;
        Util.arrayCopyNonAtomic(buffer, counter, m, (short) (INNER + BLOCK), COUNTER);
        short i = KEY;
        do {
            i--;
            m[(short) (INNER + i)] =
                    (byte) ((m[i] = (byte) (buffer[(short) (key + i)] ^ OPAD)) ^ (IPAD ^ OPAD));
        } while (i != 0);
        sha1.doFinal(m, INNER, (short) (BLOCK + COUNTER), m, BLOCK);
        sha1.doFinal(m, (short) 0, (short) (BLOCK + DIGEST), m, BLOCK);

        // The weights are the base-100 digits of 2^24, 2^16 and 2^8.
        short at = (short) (BLOCK + (m[BLOCK + DIGEST - 1] & 0x0F));
        short b3 = (short) (m[at++] & 0x7F);
        short b2 = (short) (m[at++] & 0xFF);
        short b1 = (short) (m[at++] & 0xFF);
        short low = (short) (b3 * 16 + b2 * 36 + b1 * 56 + (m[at] & 0xFF));
        short middle = (short) (b3 * 72 + b2 * 55 + b1 * 2 + low / 100);
        short high = (short) (b3 * 77 + b2 * 6 + middle / 100);
        return (short) ((high % 100 ^ buffer[code++]) | (middle % 100 ^ buffer[code++])
                | (low % 100 ^ buffer[code])) == 0;
    }
}
