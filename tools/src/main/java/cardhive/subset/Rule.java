package cardhive.subset;

/** One family of things that the applet must not do. */
interface Rule {
    void check(Program program, Report report);
}
