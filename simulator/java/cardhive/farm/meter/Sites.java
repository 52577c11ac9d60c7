package cardhive.farm.meter;

import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/** Numbers the applet's methods and the API members that it calls. All is added as it loads. */
public final class Sites {
    private final List<String> methods = new ArrayList<>();
    private final List<String> members = new ArrayList<>();
    private final List<Tariff> tariffs = new ArrayList<>();

    /** Overloads share a number. */
    public int method(String name) {
        if (!methods.contains(name)) {
            methods.add(name);
        }
        return methods.indexOf(name);
    }

    /** Empty unless every profile can price the member, with any algorithm and key. */
    public Optional<Integer> member(String name) {
        if (!members.contains(name)) {
            Tariff tariff = Tariffs.of(name);
            if (!tariff.rows().stream().allMatch(PriceList::allHave)) {
                return Optional.empty();
            }
            members.add(name);
            tariffs.add(tariff);
        }
        return Optional.of(members.indexOf(name));
    }

    List<String> methods() {
        return methods;
    }

    Tariff tariff(int member) {
        return tariffs.get(member);
    }
}
