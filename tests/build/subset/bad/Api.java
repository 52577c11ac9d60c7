package bad;

import javacard.framework.Util;
import javacard.security.RandomData;

final class Api implements Cloneable { // refused: class java.lang.Cloneable is not listed
    Thread thread; // refused: class java.lang.Thread is not listed

    void onlySince305(RandomData random, byte[] out, short n) {
        random.nextBytes(out, n, n); // refused: "short nextBytes(byte[], short, short)" is not
        Util.arrayFill(out, n, n, (byte) 0); // refused: add it to tools/src/main/resources
    }

    Object onlyInTheJdk(byte[] buffer) {
        notify(); // refused: notify()
        buffer = buffer.clone(); // refused: "Object clone()" is not listed
        return System.out; // refused: cards lack field java.lang.System.out
    }

    void caught(byte[] buffer) {
        try {
            buffer[0] = 0;
        } catch (IllegalStateException e) { // refused: java.lang.IllegalStateException
            buffer[1] = 0;
        }
    }
}
