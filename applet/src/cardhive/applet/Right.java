package cardhive.applet;

/** What a context may do, one bit each. */
interface Right {
    short VERIFY = 0x0001;
    short RESYNC = 0x0002;
    short UNLOCK = 0x0004;
    short ENROL = 0x0008;
    short DELETE = 0x0010;
    short GENERATE = 0x0020;
    short SIGN = 0x0040;
    /** To export the audit trail. Only the controller checks it. */
    short AUDIT = 0x0080;
}
