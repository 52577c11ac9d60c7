package cardhive.farm.card;

import java.util.Set;
import javacard.framework.Applet;

/**
 * The rewritten applet, which all cards share.
 *
 * @param constants its static arrays, by identity
 * @param hash SHA-256 over its class files as compiled
 */
public record AppletCode(
        Class<? extends Applet> mainClass, byte[] aid, Set<Object> constants, byte[] hash) { }
