/** Loads the applet's classes, and rewrites them to call {@link cardhive.farm.hooks}. */
package cardhive.farm.loader;
