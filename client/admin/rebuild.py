"""Rebuilding a lost or outdated witness from what the cards say.

The controller could offer old blobs and deleted objects, so the audit trail is asked about each.
"""

import hashlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from pathlib import Path

from cardhive.client.admin.restore import for_each
from cardhive.client.admin.successions import Successions
from cardhive.client.audit.history import History, Start, whole_history
from cardhive.client.audit.index import AuditIndex, ObjectHistory
from cardhive.client.authority import Authority
from cardhive.client.connection import TenantConnection, connect
from cardhive.client.events.recording import Recording
from cardhive.client.folder import ContextFile, TenantFolder
from cardhive.client.keys.records import key_of, with_public
from cardhive.client.names import NameCipher, needs_binding
from cardhive.client.objects.copies import vouched_blob, with_copy
from cardhive.client.objects.service import Objects, clock
from cardhive.client.tokens.markers import DisableMarkers
from cardhive.client.transport.session import ContextSession, Request
from cardhive.client.witness.database import Witness
from cardhive.client.witness.locks import ObjectLocks
from cardhive.client.witness.record import WitnessRecord
from cardhive.client.witness.tombstones import Tombstones
from cardhive.protocol.channel import CLOCK_MODULUS
from cardhive.protocol.codes import Flag, ObjectType, Operation, Size
from cardhive.protocol.errors import (
    ConflictError,
    ForbiddenError,
    IntegrityError,
    InvalidInputError,
    NotFoundError,
    OverloadedError,
)
from cardhive.protocol.keys import KEY_TYPES, WARM_TYPES
from cardhive.protocol.messages.objects import StoredObject
from cardhive.protocol.payloads import COUNTER_LIMIT, Description, Policy

_RESYNC_REACH = 1002
_LABEL_DIGITS = 24
_SKEW_SECONDS = 300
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
    """Tokens and keys that were disabled, which the witness did not know. They stay so."""
    left_out: list[str] = field(default_factory=list)
    """Damaged, in doubt, or at odds with the witness. Each is an id in hex, with the cause."""
    invitations_ended: list[str] = field(default_factory=list)
    """Users whose links had no pending token, and may have been used or revoked since a backup."""
    summary: Start = None


async def rebuild_witness(
    directory: Path,
    context: ContextFile,
    trusted_labels: Collection[str] = (),
    *,
    admin: Authority | None = None,
    from_start: bool = False,
    accept_gaps: bool = False,
) -> Rebuilding:
    """What the witness knows already is never set back, so this is safe to run again.

    With `admin`, no summary counts unless it is signed: an intruder may have had the folder's keys.
    """
    folder = TenantFolder(directory)
    await (await Witness.open(folder.witness_location(), create=True, mending=True)).close()
    async with connect(directory, context, mending=True) as connection:
        timeline = await connection.witness.database.timeline()
        needs_whole_trail = not accept_gaps and await connection.witness.database.is_in_doubt()
        await connection.events.skip_ids()
        async with (
            Recording(connection.witness, "rebuild_witness"),
            whole_history(connection.session, folder, admin, from_start=from_start) as history,
        ):
            if needs_whole_trail:
                _require_no_gaps(history.auditor.unseen_at_most)
            report = await _rebuild(connection, history, trusted_labels)
        await connection.witness.database.declare_whole(timeline)
        return report


def _require_no_gaps(unseen: int | None) -> None:
    """The store may have lost the same commits, and then only the trail knows what was spent."""
    if unseen != 0:
        cause = (
            "a card is silent or at large"
            if unseen is None
            else f"gaps in the audit trail could hide operations ({unseen:,} at most)"
        )
        raise ConflictError(
            f"the witness may have missed commits, and {cause}, so a spent code could work again. "
            "Rebuild when every controller and card is back, or take that risk with --accept-gaps"
        )


async def _rebuild(
    connection: TenantConnection, history: History, trusted_labels: Collection[str]
) -> Rebuilding:
    objects, witness, audit_index = connection.objects, connection.witness, history.index
    rebuilder = _Rebuilder(
        objects,
        connection.session,
        witness,
        connection.locks,
        connection.names,
        connection.markers,
        audit_index,
        Successions(connection.session, connection.names, audit_index),
        Rebuilding(history.auditor.unseen_at_most, summary=history.start),
        trusted_labels,
    )
    # Marks come first, so that no disabled token is usable even for a moment.
    async for page in objects.stored():
        await for_each(filter(rebuilder.is_mark, page), rebuilder.adopt)
    async for records in witness.walk():
        await for_each(records, rebuilder.review)
    async for page in objects.stored():
        await for_each(filterfalse(rebuilder.is_mark, page), rebuilder.adopt_or_put_off)
    await for_each(rebuilder.known_keys, rebuilder.adopt)
    async for records in witness.walk():
        await for_each(records, rebuilder.recall)
    await Tombstones(witness).learn(audit_index.deletions())
    rebuilder.report.invitations_ended = await connection.invitations.recover()
    return rebuilder.report


@dataclass
class _Rebuilder:
    objects: Objects
    session: ContextSession
    witness: Witness
    locks: ObjectLocks
    names: NameCipher
    markers: DisableMarkers
    audit_index: AuditIndex
    successions: Successions
    report: Rebuilding
    trusted_labels: Collection[str]
    """Unbound ones that the admin has checked, by their digests."""
    vouched_for: set[bytes] = field(default_factory=set)
    known_keys: list[StoredObject] = field(default_factory=list)

    async def review(self, record: WitnessRecord) -> None:
        """An outdated witness may have missed a deletion, or that a token was disabled."""
        if self._history(record).deleted:
            await self.witness.bury(record)
            await self.witness.forget(record.object_id)
        elif not (record.disabled or record.deleting) and await self._is_marked(record):
            await self.markers.set_disabled(record, True)
            self.report.disabled.append(record.id)
        if not record.deleting and await self._was_confirmed(record):
            with suppress(NotFoundError):
                await self.witness.change(record, lambda it: (replace(it, pending_until=0), None))

    def _history(self, record: WitnessRecord) -> ObjectHistory:
        history = self.audit_index.history(record.object_id, record.instance)
        is_replaced = record.kind == "token" and self.successions.was("replaced", record.instance)
        return history._replace(deleted=history.deleted or is_replaced)

    async def _was_confirmed(self, record: WitnessRecord) -> bool:
        return record.pending and await self.markers.is_confirmed(record, self.audit_index)

    def is_mark(self, stored: StoredObject) -> bool:
        try:
            return self.names.open(stored.label, stored.id).kind == "mark"
        except IntegrityError:
            return False

    async def _is_marked(self, record: WitnessRecord) -> bool:
        return record.kind in ("token", "key") and await self.markers.is_marked(
            record, self.audit_index
        )

    async def adopt_or_put_off(self, stored: StoredObject) -> None:
        """Reading a public half draws on the ration of writes, so missing keys come first."""
        if (known := await self.witness.find(stored.id)) and known.public_key:
            self.known_keys.append(stored)
        else:
            await self.adopt(stored)

    async def adopt(self, stored: StoredObject) -> None:
        try:
            async with self.locks.take(stored.id):
                await self._adopt(stored)
        except IntegrityError as error:
            self.report.left_out.append(f"{stored.id.hex()}: {error}")

    async def recall(self, known: WitnessRecord) -> None:
        """A token that the controller kept back may have spent codes since the witness's backup."""
        if known.object_id in self.vouched_for or known.deleting or known.kind not in _WITH_CODES:
            return
        await self.successions.keep(known)
        history = self._history(known)
        if history.version <= known.missed:
            return
        async with self.locks.take(known.object_id):
            with suppress(IntegrityError, ConflictError, ForbiddenError):
                await self.objects.restore(known)
                await self._adopt(
                    StoredObject(id=known.object_id, label=known.label, blob=known.blob)
                )
            if known.object_id not in self.vouched_for:
                # The witness has its version on the controller's word alone, so it counts as 0.
                counter = (await self._advance(known, history, version=0, drift=0)).next_counter
                await self.witness.change(
                    known, lambda it: (replace(it, next_counter=max(it.next_counter, counter)), 0)
                )
                self.report.advanced.append(known.id)

    async def _adopt(self, stored: StoredObject) -> None:
        witness = self.witness
        (card, reply), known = await self.objects.inspect(stored.id), await witness.find(stored.id)
        if known and known.instance == card.instance:
            update = {"label": known.label, "binding": self.objects.binding_of(known)}
            stored = stored.model_copy(update=update)
            if known.version > card.header.version and not known.deleting:
                await self.objects.restore(known)
                card, reply = await self.objects.inspect(stored.id)
                if card.instance != known.instance:
                    raise IntegrityError("the controller showed the card another instance")
        blob = await vouched_blob(self.session, stored.id, card.instance, reply)
        record = await self._record(stored, card, blob)
        history = self._history(record)
        is_provisional = stored.binding == self.names.provisional_binding(
            record.label, record.instance
        )
        if not (history.deleted or _was_generated(record) or is_provisional):
            self._require_own_label(stored, record)
        # A spare copy shares the label of the token that is in use, and must not take it along.
        label = b"" if history.version else stored.label
        if history.deleted or await witness.is_buried(stored.id, label, card.instance):
            # A key may have come with a predecessor's label, which must not be its end.
            if stored.binding and stored.binding == self.objects.binding_of(record):
                await witness.bury(record)
            elif history.deleted or record.kind != "key":
                await self._bury_instance(record)
            elif _was_generated(record) and self.audit_index.was_key_used(stored.id, card.instance):
                raise IntegrityError(f"{record.id!r} comes with the label of another instance")
            self.report.deleted.append(record.id)
            return
        if is_provisional:
            known, record = await self._succeed(known, record)
        self._require_true_label(record, card)
        if known:
            if known.instance != card.instance:
                raise IntegrityError("the witness knows another object by this id")
            record = _merged(known, record)
        elif record.is_reissued_key:
            if self.audit_index.is_unfinished_reissue(stored.id, card.instance):
                raise IntegrityError(
                    f"{record.id!r} was being brought back or moved when that was cut short. "
                    "If you want it, run `cardhive key undelete`"
                )
        elif record.replaces:
            pass  # Its label is bound only where the instance before it is deleted or replaced.
        elif record.kind in _WITH_CODES and self.audit_index.only_others_were_used(
            stored.id, card.instance
        ):
            # The controller may have run an enrolment twice, or kept one whose reply it dropped.
            await self._bury_instance(record)
            raise IntegrityError(f"{record.id!r} may be a copy with spent codes: enrol it anew")
        elif record.kind == "key":
            self._require_own_key(stored, record)
        if record.kind in _WITH_CODES and history.version > card.header.version + record.missed:
            record = await self._advance(record, history, card.header.version, card.highest_drift)
            self.report.advanced.append(record.id)
        if not known:
            # One that was enrolled as disabled reached a card only if it was enabled since.
            dormant = record.disabled and not self.audit_index.was_verified(
                stored.id, card.instance
            )
            record = replace(record, disabled=dormant or await self._is_marked(record))
            if record.disabled:
                self.report.disabled.append(record.id)
            if await self._was_confirmed(record):
                record = replace(record, pending_until=0)
        await self.successions.keep(record)
        await witness.add(record, over=known)
        self.vouched_for.add(stored.id)
        self.report.objects += 1

    async def _succeed(
        self, known: WitnessRecord | None, successor: WitnessRecord
    ) -> tuple[WitnessRecord | None, WitnessRecord]:
        """End a change that was cut short. Returns what the witness then has, and the successor."""
        before = bytes.fromhex(successor.replaces or "")
        if known and known.instance != before:
            return known, successor
        if self.successions.was("kept", before):
            self._require_trust(successor, "may come from a change that an earlier rebuild undid")
            successor = await self._past(replace(successor, instance=before), successor)
        await self.successions.note("replaced", before)
        if known:
            counter = max(successor.next_counter, known.next_counter)
            successor = replace(successor, next_counter=counter)
            await self.witness.bury(known)
            await self.witness.forget(known.object_id)
        return None, successor

    async def _past(self, kept: WitnessRecord, successor: WitnessRecord) -> WitnessRecord:
        """The trail does not tell which of the kept instance's uses came after the change."""
        history = self._history(kept)
        counter = (await self._advance(kept, history, 0, successor.drift or 0)).next_counter
        self.report.advanced.append(successor.id)
        disabled = successor.disabled or await self._is_marked(kept)
        return replace(successor, next_counter=counter, disabled=disabled)

    async def _advance(
        self, record: WitnessRecord, history: ObjectHistory, version: int, drift: int
    ) -> WitnessRecord:
        """The trail hears of it first. No blob shows it, so a later rebuild could fall short."""
        advanced = _advanced(record, history, version, drift)
        if record.period:
            await self._require_sound_clock()
        elif skipped := advanced.next_counter - record.next_counter:
            if skipped >= CLOCK_MODULUS:
                raise IntegrityError(f"{record.id!r} has been advanced too far: enrol it anew")
            note = Request(Operation.ADVANCE, record.object_id, None, now=skipped)
            (await self.session.send(note)).require_ok()
        return advanced

    async def _require_sound_clock(self) -> None:
        """A TOTP token is advanced to the present, and nothing can set it back."""
        if abs(clock() - await self.session.remote.time()) > _SKEW_SECONDS:
            raise InvalidInputError(
                f"this host's clock and the controller's differ by more than {_SKEW_SECONDS} s, "
                "and TOTP tokens must be advanced to the present: set the clocks, and rebuild again"
            )

    async def _bury_instance(self, record: WitnessRecord) -> None:
        """Its label may be a living object's too, so the tombstone gets one of its own."""
        if not await self.witness.is_buried(record.object_id, b"", record.instance):
            label = self.names.seal(self.names.open(record.label, record.object_id))
            await self.witness.bury(replace(record, label=label))

    def _require_true_label(self, record: WitnessRecord, card: Description) -> None:
        """Whoever has the name key can write any label on what their context may make."""
        is_key = record.type in KEY_TYPES
        if record.kind != "mark" and is_key != (record.kind == "key"):
            raise IntegrityError(f"{record.id!r} is not the {record.kind} that its label names")
        if self.names.group_id(record.group) != (card.group if is_key else bytes(Size.GROUP)):
            raise IntegrityError(f"{record.id!r} is not in the group that its label names")

    def _require_own_label(self, stored: StoredObject, record: WitnessRecord) -> None:
        """A token of 0.1.0 may have no binding. Its label counts if its id never had another."""
        if self.objects.binding_of(record) in (None, stored.binding):
            return
        is_bound = Flag.BOUND_LABEL in Flag(record.flags) or record.is_reissued_key
        if stored.binding or needs_binding(stored.label) or is_bound:
            raise IntegrityError(f"{record.id!r} comes with the label of another instance")
        digest = hashlib.sha256(record.label).hexdigest()[:_LABEL_DIGITS]
        in_doubt = self.audit_index.had_other_instances(record.object_id, record.instance)
        if in_doubt and digest not in self.trusted_labels:
            owner = repr(record.user) if record.user else "nobody"
            raise IntegrityError(
                f"{record.id!r} was enrolled more than once, so its label may be a former one. "
                f"If it belongs to {owner}, rebuild again with --trust-label {digest}"
            )

    def _require_own_key(self, stored: StoredObject, record: WitnessRecord) -> None:
        """A replay or a dropped reply leaves a second key, which must not pass for the first."""
        subject = record.object_id, record.instance
        if _was_generated(record):
            # Its client binds the label, once it has seen this instance made.
            if stored.binding != self.objects.binding_of(record):
                self._require_trust(record, "has the label of another instance, or was never ready")
        elif self.audit_index.may_be_replayed_key(*subject):
            self._require_trust(record, "may come from a replayed request")
        if self.audit_index.may_be_abandoned_key(*subject):
            self._require_trust(record, "may come from an attempt that failed")

    def _require_trust(self, record: WitnessRecord, doubt: str) -> None:
        digest = hashlib.sha256(record.label + record.instance).hexdigest()[:_LABEL_DIGITS]
        if digest not in self.trusted_labels:
            known_by = ""
            if record.kind == "key" and (pem := key_of(record).public_key_pem):
                known_by = f", whose PEM has the SHA-256 {hashlib.sha256(pem.encode()).hexdigest()}"
            raise IntegrityError(
                f"{record.id!r} {doubt}. If you have not deleted it, and it is your {record.kind}"
                f"{known_by}, "
                f"or to delete it and free its id, rebuild again with --trust-label {digest}"
            )

    async def _record(self, stored: StoredObject, card: Description, blob: bytes) -> WitnessRecord:
        record = WitnessRecord(
            object_id=stored.id,
            instance=card.instance,
            terms=card.terms,
            label=stored.label,
            blob=blob,
            failures=card.failures,
            not_before=card.not_before,
            next_counter=0 if card.header.type in KEY_TYPES else card.next_counter,
            drift=card.drift if card.header.type is ObjectType.TOTP else None,
            **vars(card.header),
            **vars(self.names.open(stored.label, stored.id)),
        )
        if record.type not in WARM_TYPES:
            return record
        request = Request(Operation.PUBLIC_KEY, stored.id, card.instance, clock())
        try:
            return with_public(record, (await self.session.send(request)).require_ok())
        except OverloadedError as error:
            # An intruder may have used up the ration, which must not hold up the other objects.
            raise IntegrityError(f"rebuild again later for {record.id!r}: {error}") from None


def _was_generated(record: WitnessRecord) -> bool:
    """Since release 0.1.0, and not as a later epoch or instance."""
    flags = record.flags & (Flag.BOUND_LABEL | Flag.IMPORTED)
    return record.kind == "key" and flags == Flag.BOUND_LABEL and not record.is_reissued_key


def _merged(known: WitnessRecord, found: WitnessRecord) -> WitnessRecord:
    """What never changes comes from the card, and what does from whichever is newer."""
    if known.version >= found.version:
        copy = with_copy(known, found.blob) if known.version == found.version else known
        found = replace(found, blob=copy.blob, version=copy.version, tail=copy.tail)
        changing = ("used_code", "failures", "unsettled", "not_before")
        found = replace(found, **{name: getattr(known, name) for name in changing})
    if found.next_counter <= known.next_counter:
        # No code was accepted since, so nothing shows that the failures were forgiven.
        failures = max(known.failures, found.failures)
        found = replace(found, next_counter=known.next_counter, failures=failures)
    unknown_to_cards = ("missed", "disabled", "used_at", "strayed_at", "secret_check", "made_under")
    found = replace(found, pending_until=known.pending_until, predecessor=known.predecessor)
    found = replace(found, exported_to=known.exported_to)
    return replace(found, **{name: getattr(known, name) for name in unknown_to_cards})


def _advanced(
    record: WitnessRecord, history: ObjectHistory, version: int, drift: int
) -> WitnessRecord:
    """Close every code that the missed operations could have accepted."""
    missed = history.version - version - record.missed
    window = Policy.decode(record.terms).window
    if record.period:
        floor = clock() // record.period + max(drift, 0) + window + 1
    else:
        floor = record.next_counter + missed * (window + 1) + history.advanced
    floor += min(history.resyncs, missed) * _RESYNC_REACH
    next_counter = min(max(floor, record.next_counter), COUNTER_LIMIT)
    return replace(record, missed=record.missed + missed, next_counter=next_counter)
