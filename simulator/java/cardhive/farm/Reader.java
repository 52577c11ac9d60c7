package cardhive.farm;

import java.io.Closeable;
import java.io.IOException;
import java.util.Optional;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/** The place of one card. It serves one connection at a time, and its card can be pulled out. */
final class Reader {
    /** Time for the last holder's thread to notice that its peer has hung up. */
    private static final int HANDOVER_MS = 1000;
    private static final long NEVER = -1;

    private final Card card;
    private final Semaphore vacant = new Semaphore(1);
    private Closeable holder;
    private boolean present = true;
    private long repliesBeforePull = NEVER;

    Reader(Card card) {
        this.card = card;
    }

    Card card() {
        return card;
    }

    /** Gives a freshly reset card to {@code connection}, which must then {@link #release} it. */
    void acquire(Closeable connection) throws Refusal, InterruptedException {
        card.awaitIdle();
        if (!vacant.tryAcquire(HANDOVER_MS, TimeUnit.MILLISECONDS)) {
            throw new Refusal("another connection holds the card");
        }
        synchronized (this) {
            if (!present) {
                vacant.release();
                throw new Refusal("the card is pulled out");
            }
            holder = connection;
        }
        card.reset();
    }

    synchronized void release() {
        holder = null;
        vacant.release();
    }

    /** Empty if the card vanished before its response could leave. */
    Optional<Card.Response> transmit(byte[] command) throws IOException {
        Optional<Card.Response> response = card.transmit(command);
        synchronized (this) {
            if (repliesBeforePull != NEVER && repliesBeforePull-- == 0) {
                present = false;
            }
            return present ? response : Optional.empty();
        }
    }

    synchronized void pull() throws IOException {
        present = false;
        if (holder != null) {
            holder.close();
        }
    }

    synchronized void pullAfter(long replies) {
        repliesBeforePull = replies;
    }

    /** Puts the card back, and calls off the faults that have not struck yet. */
    void insert() {
        card.cancelPowerCut();
        synchronized (this) {
            present = true;
            repliesBeforePull = NEVER;
        }
    }
}
