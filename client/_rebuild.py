"""Rebuilding a lost or outdated witness from what the cards say.

The controller could offer old blobs and deleted objects, so the audit trail is asked about each.
"""

import asyncio
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from pathlib import Path
from tempfile import TemporaryDirectory

from cardhive.client._audit import examined
from cardhive.client._connection import Connection, connect
from cardhive.client._keys.records import with_public
from cardhive.client._logins.marks import Marks
from cardhive.client._objects import Objects, clock
from cardhive.client._restore import for_each
from cardhive.client._session import Request
from cardhive.client._tally import History, Tally
from cardhive.client._tenant import ContextFile, TenantFolder
from cardhive.client._trail import export_trail
from cardhive.client._witness import Entry, Witness
from cardhive.protocol.codes import Operation
from cardhive.protocol.errors import ConflictError, ForbiddenError, IntegrityError
from cardhive.protocol.keys import WARM_TYPES
from cardhive.protocol.messages import StoredObject
from cardhive.protocol.payloads import COUNTER_LIMIT, Description, Policy

_RESYNC_REACH = 1002
_WITH_CODES = ("token", "recovery")


@dataclass
class Rebuilding:
    unseen_at_most: int | None
    """Operations that the audit trail does not show. Each could hide a spent code or a deletion."""
    objects: int = 0
    deleted: list[str] = field(default_factory=list)
    """Still on offer, although a card deleted them. They stay refused."""
    advanced: list[str] = field(default_factory=list)
    """Tokens offered at an old version, whose counters were moved past all that they missed."""
    disabled: list[str] = field(default_factory=list)
    """Tokens that were disabled, which the witness did not know. They stay so."""
    left_out: list[str] = field(default_factory=list)
    """Damaged, in doubt, or at odds with the witness. Each is an id in hex, with the cause."""


async def rebuild_witness(directory: Path, context: ContextFile) -> Rebuilding:
    """What the witness knows already is never set back, so this is safe to run again."""
    await (await Witness.open(TenantFolder(directory).witness_location(), create=True)).close()
    async with connect(directory, context) as connection:
        with ExitStack() as stack:
            trail = Path(stack.enter_context(TemporaryDirectory(dir=directory))) / "trail"
            return await _rebuild(connection, trail, stack)


async def _rebuild(connection: Connection, trail: Path, stack: ExitStack) -> Rebuilding:
    objects = connection.objects
    header = await export_trail(objects.session, trail)
    examination = examined([trail], connection.tenant.fingerprint, header.tenant, None)
    auditor, tally = await asyncio.to_thread(stack.enter_context, examination)
    rebuilder = _Rebuilder(objects, tally, Rebuilding(auditor.unseen_at_most))
    # Marks come first, so that no disabled token is usable even for a moment.
    async for page in objects.stored():
        await for_each(filter(rebuilder.is_mark, page), rebuilder.adopt)
    async for entries in objects.witness.walk():
        await for_each(entries, rebuilder.review)
    async for page in objects.stored():
        await for_each(filterfalse(rebuilder.is_mark, page), rebuilder.adopt)
    async for entries in objects.witness.walk():
        await for_each(entries, rebuilder.recall)
    return rebuilder.report


@dataclass
class _Rebuilder:
    objects: Objects
    tally: Tally
    report: Rebuilding
    vouched_for: set[bytes] = field(default_factory=set)

    async def review(self, entry: Entry) -> None:
        """An outdated witness may have missed a deletion, or that a token was disabled."""
        if self.tally.history(entry.object_id, entry.instance).deleted:
            await self.objects.witness.bury(entry)
            await self.objects.witness.forget(entry.object_id)
        elif not (entry.disabled or entry.deleting) and await self._is_marked(entry):
            await Marks(self.objects).set_disabled(entry, True)
            self.report.disabled.append(entry.id)

    def is_mark(self, stored: StoredObject) -> bool:
        try:
            return self.objects.names.open(stored.label, stored.id).kind == "mark"
        except IntegrityError:
            return False

    async def _is_marked(self, entry: Entry) -> bool:
        return entry.kind == "token" and await Marks(self.objects).is_marked(entry, self.tally)

    async def adopt(self, stored: StoredObject) -> None:
        try:
            async with self.objects.turns.take(stored.id):
                await self._adopt(stored)
        except IntegrityError as error:
            self.report.left_out.append(f"{stored.id.hex()}: {error}")

    async def recall(self, known: Entry) -> None:
        """A token that the controller kept back may have spent codes since the witness's backup."""
        if known.object_id in self.vouched_for or known.deleting or known.kind not in _WITH_CODES:
            return
        history = self.tally.history(known.object_id, known.instance)
        if history.version <= known.missed:
            return
        async with self.objects.turns.take(known.object_id):
            with suppress(IntegrityError, ConflictError, ForbiddenError):
                await self.objects.restore(known)
                await self._adopt(
                    StoredObject(id=known.object_id, label=known.label, blob=known.blob)
                )
            if known.object_id not in self.vouched_for:
                # The witness has its version on the controller's word alone, so it counts as 0.
                counter = _advanced(known, history, version=0, drift=0).next_counter
                await self.objects.witness.change(
                    known, lambda it: (replace(it, next_counter=max(it.next_counter, counter)), 0)
                )
                self.report.advanced.append(known.id)

    async def _adopt(self, stored: StoredObject) -> None:
        witness = self.objects.witness
        card, known = await self.objects.inspect(stored.id), await witness.find(stored.id)
        if known and known.instance == card.instance:
            # Nothing ties a label to its instance, and only a card can vouch for a version.
            stored = stored.model_copy(update={"label": known.label})
            if known.version > card.header.version and not known.deleting:
                await self.objects.restore(known)
                card = await self.objects.describe(replace(known, version=0))
        entry = await self._entry(stored, card)
        history = self.tally.history(stored.id, card.instance)
        if history.deleted or await witness.is_buried(stored.id, stored.label, card.instance):
            await witness.bury(entry)
            self.report.deleted.append(entry.id)
            return
        if known:
            if known.instance != card.instance:
                raise IntegrityError("the witness knows another object by this id")
            entry = _merged(known, entry)
        elif entry.kind in _WITH_CODES and self.tally.only_others_were_used(
            stored.id, card.instance
        ):
            # The controller may have run an enrolment twice, or kept one whose reply it dropped.
            await witness.bury(entry)
            raise IntegrityError(f"{entry.id!r} may be a copy with spent codes: enrol it anew")
        if entry.kind in _WITH_CODES and history.version > card.header.version + entry.missed:
            entry = _advanced(entry, history, card.header.version, card.drift)
            self.report.advanced.append(entry.id)
        if not known:
            # One that was enrolled as disabled reached a card only if it was enabled since.
            dormant = entry.disabled and not self.tally.was_verified(stored.id, card.instance)
            entry = replace(entry, disabled=dormant or await self._is_marked(entry))
            if entry.disabled:
                self.report.disabled.append(entry.id)
        await witness.add(entry, over=known)
        self.vouched_for.add(stored.id)
        self.report.objects += 1

    async def _entry(self, stored: StoredObject, card: Description) -> Entry:
        entry = Entry(
            object_id=stored.id,
            instance=card.instance,
            terms=card.terms,
            label=stored.label,
            blob=stored.blob,
            failures=card.failures,
            not_before=card.not_before,
            next_counter=card.next_counter,
            **vars(card.header),
            **vars(self.objects.names.open(stored.label, stored.id)),
        )
        if entry.type not in WARM_TYPES:
            return entry
        request = Request(Operation.PUBLIC_KEY, stored.id, card.instance, clock())
        return with_public(entry, (await self.objects.session.send(request)).require_ok())


def _merged(known: Entry, found: Entry) -> Entry:
    """What never changes comes from the card, and what does from whichever is newer."""
    newer = known if known.version >= found.version else found
    changing = ("blob", "version", "tail", "used_code", "failures", "unsettled", "not_before")
    found = replace(found, **{name: getattr(newer, name) for name in changing})
    if found.next_counter <= known.next_counter:
        # No code was accepted since, so nothing shows that the failures were forgiven.
        failures = max(known.failures, found.failures)
        found = replace(found, next_counter=known.next_counter, failures=failures)
    return replace(found, missed=known.missed, disabled=known.disabled, used_at=known.used_at)


def _advanced(entry: Entry, history: History, version: int, drift: int) -> Entry:
    """Close every code that the missed operations could have accepted."""
    missed = history.version - version - entry.missed
    window = Policy.decode(entry.terms).window
    if entry.period:
        floor = clock() // entry.period + max(drift, 0) + window + 1
    else:
        floor = entry.next_counter + missed * (window + 1)
    floor += min(history.resyncs, missed) * _RESYNC_REACH
    next_counter = min(max(floor, entry.next_counter), COUNTER_LIMIT)
    return replace(entry, missed=entry.missed + missed, next_counter=next_counter)
