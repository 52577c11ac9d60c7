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
    short DECRYPT = 0x0100;
    short DERIVE = 0x0200;
    short EVALUATE = 0x0400;
    short MAC = 0x0800;
    short WRAP = 0x1000;
    short UNWRAP = 0x2000;
    short MODEXP = 0x4000;
}
