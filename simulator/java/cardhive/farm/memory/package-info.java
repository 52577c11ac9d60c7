/** A card's two memories: RAM that is counted and lost, and persistent memory that can be torn. */
package cardhive.farm.memory;
