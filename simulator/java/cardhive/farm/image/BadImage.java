package cardhive.farm.image;

import java.io.IOException;

/** An image cannot be loaded. The message may name a cell, but holds no value. */
final class BadImage extends IOException {
    private static final long serialVersionUID = 1;

    BadImage(String reason) {
        super(reason);
    }
}
