/** A card's persistent memory as a file of named cells. */
package cardhive.farm.image;
