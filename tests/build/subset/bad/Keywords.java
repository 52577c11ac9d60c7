package bad;

final class Keywords {
    volatile short flag; // refused: volatile

    interface Step {
        void run();

        default void skip() {} // refused: an interface cannot hold code
    }

    native void outside(); // refused: is native

    synchronized void method() {} // refused: is synchronized

    void many(byte... values) {} // refused: variable number of arguments

    void block() {
        synchronized (this) { // refused: a block is synchronized
            flag = 1;
        }
    }

    Step reference() {
        return this::block; // refused: lambdas and method references
    }
}
