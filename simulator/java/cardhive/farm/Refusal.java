package cardhive.farm;

/** Why a connection gets no card. The peer is told. */
final class Refusal extends Exception {
    private static final long serialVersionUID = 1;

    Refusal(String reason) {
        super(reason);
    }
}
