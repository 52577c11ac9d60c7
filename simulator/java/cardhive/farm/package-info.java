/** The virtual farm: many cards in one JVM, each behind a reader that a TCP connection can hold. */
package cardhive.farm;
