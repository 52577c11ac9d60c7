package cardhive.applet;

/** What each operation needs. The tables go by its code. */
final class Operations {
    /** There is no object yet, or none at all. */
    static final byte NO_OBJECT = 0x01;
    static final byte WARM_KEY = 0x02;
    /** Uses are what credits pay for, and what expiry ends. */
    static final byte USE = 0x04;
    /** The request names no instance, since its sender cannot be sure of it. */
    static final byte ANY_INSTANCE = 0x08;
    private static final byte KEY_USE = WARM_KEY | USE;

    /** From this one on, a request is long: it comes alone, and is worked on in io. */
    static final byte FIRST_LONG = Operation.CREATE_TOKEN;

    static final byte[] TRAITS = {
        0,
        USE, USE, 0, // verify, resync, unlock
        ANY_INSTANCE, 0, ANY_INSTANCE, // describe, delete, restore
        NO_OBJECT, NO_OBJECT, KEY_USE, // create token, generate key, sign
        WARM_KEY, NO_OBJECT, KEY_USE, // public key, import key, decrypt
        KEY_USE, KEY_USE, USE, // derive, evaluate, mac
        USE, USE, KEY_USE, // wrap, unwrap, modexp
        NO_OBJECT, NO_OBJECT, WARM_KEY, // prepare modexp, random, attest
        NO_OBJECT // rescale
    };
    /** Zero where every context may. */
    static final short[] RIGHTS = {
        0,
        Right.VERIFY, Right.RESYNC, Right.UNLOCK,
        0, Right.DELETE, 0,
        Right.ENROL, Right.GENERATE, Right.SIGN,
        0, Right.GENERATE, Right.DECRYPT,
        Right.DERIVE, Right.EVALUATE, Right.MAC,
        Right.WRAP, Right.UNWRAP, Right.MODEXP,
        Right.MODEXP, 0, 0,
        Right.GENERATE
    };
    /** The usages of the keys that it works on, or zero if any object will do. */
    static final byte[] USAGES = {
        0,
        0, 0, 0,
        0, 0, 0,
        0, 0, Usage.SIGN,
        0, 0, Usage.DECRYPT,
        Usage.DERIVE, Usage.OPRF | Usage.UPDATABLE, Usage.MAC,
        Usage.WRAP, Usage.WRAP, Usage.MODEXP,
        0, 0, 0,
        0
    };

    private Operations() {}
}
