/** One virtual card: its runtime, and the exchange of one APDU. */
package cardhive.farm.card;
