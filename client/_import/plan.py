"""Gives each token an id of its own, and finds those that the hive has, or had.

The witness is the only record of an import, so a run that was cut short needs no journal.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from cardhive.client._entry import Entry
from cardhive.client._import.findings import Findings, Found, Remark
from cardhive.client._objects import Objects
from cardhive.client._tokens import token_of

_LOOKUP_BATCH = 400


@dataclass
class Plan:
    """Each list is in the file's order."""

    new: list[Found] = field(default_factory=list)
    present: list[Found] = field(default_factory=list)
    deleted: list[Found] = field(default_factory=list)
    """They stay deleted."""


@dataclass
class _Past:
    """What an id stands for, and the checks of the secrets that were deleted from under it."""

    entry: Entry | None = None
    deleted: set[str | None] = field(default_factory=set)


async def make_plan(objects: Objects, findings: Findings, *, with_deleted: bool) -> Plan:
    """Changes the tokens' ids, and adds to the findings' warnings and problems."""
    planner = _Planner(objects, findings)
    await planner.place_all()
    plan = Plan()
    for token in findings.tokens:
        if token in planner.refused:
            continue
        if token in planner.present:
            plan.present.append(token)
        elif token not in planner.deleted:
            plan.new.append(token)
        elif planner.present and not with_deleted:
            plan.deleted.append(token)
        else:  # With none of the file's tokens left, this is a new start and no second run.
            token.warn("it was deleted before, so codes that it used then may be good again")
            plan.new.append(token)
    return plan


class _Planner:
    def __init__(self, objects: Objects, findings: Findings) -> None:
        self.present: set[Found] = set()
        self.deleted: set[Found] = set()
        self.refused: set[Found] = set()
        self._objects, self._findings = objects, findings
        self._pasts: dict[str, _Past] = {}
        self._namesakes: defaultdict[str, list[Found]] = defaultdict(list)
        for token in findings.tokens:
            self._namesakes[token.id].append(token)

    async def place_all(self) -> None:
        names = list(self._namesakes)
        for start in range(0, len(names), _LOOKUP_BATCH):
            batch = names[start : start + _LOOKUP_BATCH]
            self._pasts = await self._look_up(batch)
            for name in batch:
                await self._place(name, self._namesakes[name])

    async def _look_up(self, ids: Sequence[str]) -> dict[str, _Past]:
        object_ids = [self._objects.id_of("token", id) for id in ids]
        pasts = {object_id: _Past() for object_id in object_ids}
        entries, graves = await self._objects.witness.histories(object_ids)
        for entry in entries:
            pasts[entry.object_id].entry = entry
        for object_id, label in graves:
            pasts[object_id].deleted.add(self._objects.names.open(label, object_id).secret_check)
        return dict(zip(ids, pasts.values(), strict=True))

    def _ids(self, name: str) -> Iterator[str]:
        yield name
        yield from (id for number in count(2) if (id := f"{name}-{number}") not in self._namesakes)

    async def _place(self, name: str, tokens: list[Found]) -> None:
        """Walk NAME, NAME-2 and so on, until each token has met itself or has a free id."""
        waiting = {token: self._objects.names.secret_check(token.secret) for token in tokens}
        by_check: defaultdict[str | None, list[Found]] = defaultdict(list)
        for token, check in waiting.items():
            if check:
                by_check[check].append(token)
        free: list[str] = []
        for id in self._ids(name):
            past = self._pasts.pop(id, None) or (await self._look_up([id]))[id]
            checks = {past.entry.secret_check} if past.entry else past.deleted
            # The token whose turn it is comes first. One without a check is known by that alone.
            turn = len(tokens) - len(waiting) + len(free)
            candidates = (
                token
                for token in [*tokens[turn : turn + 1], *(t for c in checks for t in by_check[c])]
                if token in waiting and waiting[token] in checks
            )
            if met := self._meet(list(candidates), past):
                met.id = id
                del waiting[met]
            elif past.entry is None:
                free.append(id)
            if not waiting or (len(free) >= len(waiting) and not checks):
                break
        for token, id in zip(waiting, free, strict=False):
            token.id = id
            if id != name and len(tokens) > 1:
                token.warn("another token has its name, so its id ends in a number")
            elif id != name:
                token.warn("the hive has another token by its name, so its id ends in a number")

    def _meet(self, candidates: list[Found], past: _Past) -> Found | None:
        if not candidates:
            return None
        if (entry := past.entry) is None:
            self.deleted.add(candidates[0])
            return candidates[0]
        held = token_of(entry)
        settings = (held.type, held.algorithm, held.digits, held.period)
        for token in candidates:
            if (token.type, token.algorithm, token.digits, token.period) == settings:
                self.present.add(token)
                token.warnings = _differences(token, entry)
                return token
        if not entry.secret_check:
            return None
        # A second token with this secret could accept a code a second time.
        token, cause = candidates[0], "another type, hash, period or number of digits"
        reason = f"the hive has this secret as {held.id}, with {cause}: delete that first"
        self._findings.problems.append(Remark(token.place, reason))
        self.refused.add(token)
        return token


def _differences(token: Found, entry: Entry) -> tuple[str, ...]:
    held = token_of(entry)
    differences = {
        "its secret is too short to compare with the hive's": not entry.secret_check,
        "the file's counter is ahead of the hive's, which stays": token.counter > held.counter,
        "the hive has another owner for it, who stays": token.user not in (None, held.user),
        "it has no PIN in the hive, and gets none": bool(token.pin) and not held.has_pin,
    }
    return tuple(text for text, applies in differences.items() if applies)
