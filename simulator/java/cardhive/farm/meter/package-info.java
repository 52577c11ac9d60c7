/** Models the time that a real card would take, from published measurements. See docs/meter.md. */
package cardhive.farm.meter;
