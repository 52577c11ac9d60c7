package cardhive.farm.meter;

/**
 * An API call that is about to be made: its first three references, the receiver among them, and its
 * first three numbers. Those that it lacks are null or 0.
 */
public record Call(Object ref0, Object ref1, Object ref2, int number0, int number1, int number2) {
    public static final int REFERENCES = 3;
    public static final int NUMBERS = 3;
}
