package cardhive.farm;

import cardhive.farm.card.AppletCode;
import cardhive.farm.image.ImageFolder;
import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.util.ArrayList;
import java.util.List;

/** Fills the readers: first with the cards on disk, then with blank ones. */
final class Rack {
    private Rack() { }

    static List<Reader> fill(Settings settings, AppletCode code, ImageFolder folder)
            throws IOException, ReflectiveOperationException {
        int saved = Math.max(folder.count(), settings.savedCards());
        List<Card> cards = new ArrayList<>();
        for (int index = 0; index < Math.max(saved, settings.cards()); index++) {
            Card card = install(settings, code, folder, index);
            if (index < saved) {
                card.load();
            }
            cards.add(card);
        }
        // Only now, so that one bad image leaves the whole folder as it was.
        for (Card card : cards) {
            card.save();
        }
        return cards.stream().map(Reader::new).toList();
    }

    private static Card install(Settings settings, AppletCode code, ImageFolder folder, int index)
            throws IOException, ReflectiveOperationException {
        try {
            return new Card(settings.model(index), code, folder.file(index),
                    thrown -> Traces.report(index, thrown, settings.stackTraces()));
        } catch (InvocationTargetException failed) {
            Traces.report(index, failed.getCause(), settings.stackTraces());
            throw new IOException("the applet did not install with "
                    + settings.model(index).ramBytes() + " bytes of RAM: "
                    + Traces.summary(failed.getCause()));
        }
    }
}
