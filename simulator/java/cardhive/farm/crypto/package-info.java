/**
 * Keys that live in the card's memory, and jCardSim's engines held to the Java Card API's rules.
 */
package cardhive.farm.crypto;
