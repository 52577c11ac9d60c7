/** What the rewritten applet calls in place of its stores and of parts of the Java Card API. */
package cardhive.farm.hooks;
