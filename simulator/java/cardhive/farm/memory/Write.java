package cardhive.farm.memory;

/** What a write to persistent memory guarantees when the power fails. */
public enum Write {
    /** Stores, {@code arrayCopy} and {@code setShort}: all or nothing. */
    ATOMIC(false, true),
    /** The {@code NonAtomic} calls: they tear, and no transaction takes them back. */
    NON_ATOMIC(true, false),
    /** Key setters and engine output. The API promises little, so only a transaction helps. */
    NATIVE(true, true);

    final boolean tears;
    final boolean journalled;

    Write(boolean tears, boolean journalled) {
        this.tears = tears;
        this.journalled = journalled;
    }
}
