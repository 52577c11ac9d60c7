package cardhive.applet;

import javacard.framework.Util;

/** The hive's public description: its keys, its custodians, and how many of them must agree. */
final class Manifest {
    static final byte FORMAT_VERSION = 1;
    static final byte MAX_CUSTODIANS = 7;

    static final short FORMAT = 0;
    static final short SERIAL = 1;
    static final short PREDECESSOR = 3;
    static final short KEY_VERSION = 35;
    static final short SIGNING_KEY = 36;
    static final short IMPORT_KEY = 101;
    /** A hash of the hive's secret keys, by which a newcomer knows that it got the right ones. */
    static final short COMMITMENT = 166;
    static final short QUORUM = 198;
    static final short COUNT = 199;
    static final short CUSTODIANS = 200;

    final byte[] bytes = new byte[CUSTODIANS + MAX_CUSTODIANS * Size.POINT];

    static short custodian(short index) {
        return (short) (CUSTODIANS + index * Size.POINT);
    }

    short length() {
        return custodian(bytes[COUNT]);
    }

    /** Checks a hive's first manifest, which starts at offset 0. */
    static void check(byte[] data, short length) {
        Require.that(length > CUSTODIANS, Status.WRONG_LENGTH);
        Require.that(data[FORMAT] == FORMAT_VERSION, Status.UNKNOWN_FORMAT);
        byte count = data[COUNT];
        Require.that(Util.getShort(data, SERIAL) == 0, Status.MALFORMED);
        Require.that(data[QUORUM] >= 1 && data[QUORUM] <= count, Status.MALFORMED);
        Require.that(count <= MAX_CUSTODIANS && length == custodian(count), Status.WRONG_LENGTH);
        // One person listed twice would count twice towards a quorum. Only x is compared, since
        // whoever holds a key also holds its negative.
        for (short i = 1; i < count; i++) {
            for (short j = 0; j < i; j++) {
                short x = (short) (custodian(i) + 1);
                short otherX = (short) (custodian(j) + 1);
                Require.that(!Bytes.equal(data, x, data, otherX, Size.SCALAR), Status.MALFORMED);
            }
        }
    }
}
