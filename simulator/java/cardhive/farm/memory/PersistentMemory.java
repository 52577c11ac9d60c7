package cardhive.farm.memory;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Set;
import javacard.framework.SystemException;
import javacard.framework.TransactionException;

/** Sees every persistent write before it happens: counts it, journals it, or cuts the power. */
public final class PersistentMemory {
    // The J3R180's figures.
    public static final short COMMIT_BUFFER_BYTES = 5120;
    private static final int CAPACITY_BYTES = 63_464;

    private static final long NEVER = -1;

    private final Deque<Runnable> journal = new ArrayDeque<>();
    private int journalBytes;
    private boolean inTransaction;

    /** The objects that the image records. Null until the applet is installed. */
    private Set<Object> recorded;
    private int used;
    private long writes;
    private long cutAtWrite = NEVER;
    private boolean powered = true;

    /** From now on, only these objects may be written, and nothing may be allocated. */
    public void endInstall(Set<Object> recordedObjects) {
        recorded = recordedObjects;
        writes = 0;
    }

    public void requireInstalling(String action) {
        if (recorded != null) {
            throw new UnsupportedApplet("the applet may " + action + " only at install");
        }
    }

    public void allocate(int bytes) {
        requireInstalling("allocate");
        if (bytes > free()) {
            SystemException.throwIt(SystemException.NO_RESOURCE);
        }
        used += bytes;
    }

    public int free() {
        return CAPACITY_BYTES - used;
    }

    public long writes() {
        return writes;
    }

    /** Announces a write. {@code tear} makes the part of it that a power cut leaves behind. */
    public void beforeWrite(Object target, int bytes, Write kind, Runnable undo, Runnable tear) {
        requirePower();
        if (recorded != null && !recorded.contains(target)) {
            throw new UnsupportedApplet("the applet wrote to a static or unreachable object");
        }
        boolean journalled = inTransaction && kind.journalled;
        if ((journalled || kind == Write.ATOMIC) && bytes > unusedCommitCapacity()) {
            TransactionException.throwIt(TransactionException.BUFFER_FULL);
        }
        if (journalled) {
            journal.push(undo);
            journalBytes += bytes;
        }
        if (++writes == cutAtWrite) {
            if (kind.tears) {
                tear.run();
            }
            rollBack();
            powered = false;
            throw new PowerCut();
        }
    }

    public void begin() {
        requirePower();
        if (inTransaction) {
            TransactionException.throwIt(TransactionException.IN_PROGRESS);
        }
        inTransaction = true;
    }

    public void commit() {
        requireTransaction();
        endTransaction();
    }

    public void abort() {
        requireTransaction();
        rollBack();
    }

    /** Takes back the open transaction, if there is one. */
    public void rollBack() {
        journal.forEach(Runnable::run);
        endTransaction();
    }

    public boolean inTransaction() {
        return inTransaction;
    }

    public short unusedCommitCapacity() {
        return (short) (COMMIT_BUFFER_BYTES - journalBytes);
    }

    /** The power fails during the {@code nth} write from now, counting from 1. */
    public void cutPowerAt(long nth) {
        cutAtWrite = writes + nth;
    }

    public void cancelPowerCut() {
        cutAtWrite = NEVER;
    }

    public boolean powered() {
        return powered;
    }

    void powerOn() {
        powered = true;
    }

    private void endTransaction() {
        journal.clear();
        journalBytes = 0;
        inTransaction = false;
    }

    private void requireTransaction() {
        requirePower();
        if (!inTransaction) {
            TransactionException.throwIt(TransactionException.NOT_IN_PROGRESS);
        }
    }

    private void requirePower() {
        if (!powered) {
            throw new PowerCut();
        }
    }
}
