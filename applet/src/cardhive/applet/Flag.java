package cardhive.applet;

/** A blob's flags. A card refuses a blob with a flag that it does not know. */
interface Flag {
    byte PIN = 0x01;
}
