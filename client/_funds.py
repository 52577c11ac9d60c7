"""What the controller says of credits as they are spent. It serves to warn, and to spare tokens."""

import logging

from cardhive.client._witness import Entry
from cardhive.protocol.codes import Flag
from cardhive.protocol.messages import Credits

_log = logging.getLogger("cardhive.credits")


class Funds:
    def __init__(self) -> None:
        self._low: dict[str | None, int] = {}

    def note(self, entry: Entry, credits: Credits) -> None:
        """Warns once when an account gets low, and once when it runs out."""
        key = _budgeted_key(entry)
        before = self._low.pop(key, None)
        if not credits.low:
            return
        self._low[key] = credits.left
        if before is None or (before and not credits.left):
            owner = "the tenant" if key is None else f"the key {key!r}"
            _log.warning("%s has %d credits left: its admin can grant more", owner, credits.left)

    def ran_out(self, entry: Entry) -> bool:
        return self._low.get(_budgeted_key(entry)) == 0


def _budgeted_key(entry: Entry) -> str | None:
    return entry.id if entry.flags & Flag.OWN_ACCOUNT else None
