package cardhive.applet;

import javacard.framework.JCSystem;
import javacard.framework.Util;

/**
 * The working memory that all commands share. RAM is the scarce thing: what these buffers, the
 * engines and the RSA key leave of it becomes slots. docs/applet.md has the budget.
 */
final class Ram {
    static final short IO_SIZE = 720;
    static final short SCRATCH_SIZE = 144;

    /** A command's data and then its response; for EXECUTE, the response and audit records. */
    final byte[] io = bytes(IO_SIZE);
    /** One CCM message, or one part of an RSA key. */
    final byte[] frame = bytes(Frame.SIZE);
    /** One blob. */
    final byte[] blob = bytes(Blob.SIZE);
    /** Keystream, shared secrets and HMAC's inner block. Any engine call may overwrite it. */
    final byte[] scratch = bytes(SCRATCH_SIZE);

    static byte[] bytes(short count) {
        return JCSystem.makeTransientByteArray(count, JCSystem.CLEAR_ON_RESET);
    }

    static short[] shorts(short count) {
        return JCSystem.makeTransientShortArray(count, JCSystem.CLEAR_ON_RESET);
    }

    static short free() {
        return JCSystem.getAvailableMemory(JCSystem.MEMORY_TYPE_TRANSIENT_RESET);
    }

    /** Wipes the buffers that hold secrets. Every command ends with this, even after an error. */
    void wipe() {
        Util.arrayFillNonAtomic(frame, (short) 0, Frame.SIZE, (byte) 0);
        Util.arrayFillNonAtomic(blob, (short) 0, Blob.SIZE, (byte) 0);
        Util.arrayFillNonAtomic(scratch, (short) 0, SCRATCH_SIZE, (byte) 0);
    }
}
