"""Bringing a deleted key back. An intruder may have written the witness and every label.

So what the admin chooses by, and all that the new record says, comes from cards.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from cardhive.client import inputs
from cardhive.client.admin.key_reissue import finish, put_in_force, reissue_order, successor_of
from cardhive.client.authority import Authority
from cardhive.client.connection import TenantConnection
from cardhive.client.events.recording import Recording
from cardhive.client.keys.deleted import lineage
from cardhive.client.keys.records import key_of, with_public
from cardhive.client.names import DEFAULT_GROUP
from cardhive.client.objects.service import clock
from cardhive.client.results import Key
from cardhive.client.transport.session import Request
from cardhive.client.witness.record import WitnessRecord
from cardhive.protocol.blob import BlobHeader, is_lasting_key
from cardhive.protocol.codes import Operation
from cardhive.protocol.errors import (
    ConflictError,
    ForbiddenError,
    IntegrityError,
    InvalidInputError,
    NotFoundError,
    OverloadedError,
)
from cardhive.protocol.keys import WARM_TYPES
from cardhive.protocol.messages.objects import DeletedKey, Submission
from cardhive.protocol.payloads import Description
from cardhive.protocol.reissue import lineage_of

MAX_SHOWN = 20
"""Reading a public half may draw on the ration of writes. The key that was taken is among the
oldest, since an intruder had to delete it to get its id."""


@dataclass(frozen=True, kw_only=True)
class Candidate:
    instance: str
    type: str
    usage: str
    group: str | None
    """None if its label does not name the group that is sealed into it."""
    generation: int
    imported: bool
    fingerprint: str | None
    """The SHA-256 of its public half's PEM."""
    deleted_at: int | None
    """On the controller's word. None for one that it still serves, and the witness lacks."""


class SeveralKeysError(ConflictError):
    def __init__(self, id: str, count: int, shown: Sequence[Candidate]) -> None:
        super().__init__(f"{count:,} keys have had the id {id!r}: choose one with --instance")
        self.count = count
        self.shown = shown


@dataclass(frozen=True)
class Undeletion:
    key: Key
    was_back: bool
    """An earlier call had brought it back."""
    displaced: bytes | None
    """The instance that had the id, and is now deleted in its turn."""


@dataclass(frozen=True)
class _Source:
    instance: bytes
    label: bytes
    kept: DeletedKey | None = None


@dataclass(frozen=True)
class _Holder:
    """What has the id now. The witness and the controller may disagree."""

    known: WitnessRecord | None
    served: _Source | None
    """The controller's object, if it is a key that could be brought back."""
    card: Description | None
    """That object as a card sees it, whatever it is."""

    @property
    def living(self) -> WitnessRecord | None:
        return self.known if self.known and not self.known.deleting else None

    @property
    def in_use(self) -> bool:
        return bool(self.card and self.living and self.living.instance == self.card.instance)

    @property
    def lineage(self) -> bytes | None:
        return lineage_of(self.card.instance, self.card.header.version) if self.card else None


def fingerprint_of(key: Key) -> str | None:
    return key.public_key_pem and hashlib.sha256(key.public_key_pem.encode()).hexdigest()


class Undeleter:
    def __init__(self, connection: TenantConnection, id: str) -> None:
        self._connection = connection
        self._id = id
        self._object_id = connection.objects.id_of("key", id)

    async def candidates(self) -> tuple[int, list[Candidate]]:
        """How many different keys are kept under the id, and the first to be deleted."""
        sources = _newest(await self._connection.deleted_keys.under(self._object_id))
        return len(sources), await self._shown(list(sources.values()))

    async def undelete(
        self, admin: Authority, instance: bytes | None = None, group: str | None = None
    ) -> Undeletion:
        """A second call only finishes the first."""
        connection, group = self._connection, None if group is None else inputs.group(group)
        async with (
            Recording(connection.witness, "undelete_key", key=self._id) as event,
            connection.locks.take(self._object_id),
        ):
            done = await self._undelete(admin, instance, group)
            event.detail = f"deleted instance {done.displaced.hex()}" if done.displaced else None
        return done

    async def _undelete(
        self, admin: Authority, instance: bytes | None, group: str | None
    ) -> Undeletion:
        connection, holder = self._connection, await self._holder()
        source = await self._choose(holder, instance)
        old, sealed_group = await self._examined(source)
        same = holder.living if holder.living and holder.living.instance == old.instance else None
        if same and holder.in_use and await self._is_true(same, old, sealed_group, source):
            await finish(connection, same)
            return Undeletion(key_of(same), was_back=True, displaced=None)
        if (group := group or sealed_group) is None:
            raise InvalidInputError("the key's label does not name its group: give --group")

        old = replace(old, disabled=bool(same and same.disabled))
        order = reissue_order(connection, admin, old, group)
        old = await self._with_public(old, source, order)
        new = await successor_of(connection, order, old, group, deleted=source.kept is not None)
        displaced = await self._displace(holder, old.instance)
        former = holder.known if holder.known and holder.known.instance == old.instance else None
        if former is None:
            await connection.witness.evict(self._object_id, "key", self._id)
        await put_in_force(connection, new, former)
        return Undeletion(key_of(new), was_back=False, displaced=displaced)

    async def _holder(self) -> _Holder:
        known = await self._known()
        if known and not known.deleting and known.is_reissued_key:
            with suppress(IntegrityError, ForbiddenError):  # An earlier call was cut short.
                await self._connection.objects.restore(known)
        return _Holder(known, *await self._served())

    async def _choose(self, holder: _Holder, instance: bytes | None) -> _Source:
        """Among the kept keys, and one that is still served but that the witness has lost."""
        kept = await self._connection.deleted_keys.under(self._object_id)
        sources, served, present = _newest(kept), holder.served, holder.lineage
        if served and present and (present in sources or not (holder.in_use or sources)):
            sources[present] = served

        if instance:
            chosen = present if served and served.instance == instance else None
            chosen = {it.instance: lineage(it) for it in kept}.get(instance, chosen)
            if served and chosen and chosen == present and not holder.in_use:
                return served
        elif holder.in_use and present in sources:
            chosen = present
        elif len(sources) > 1:
            shown = await self._shown(list(sources.values()))
            raise SeveralKeysError(self._id, len(sources), shown)
        else:
            chosen = next(iter(sources), None)
        if chosen is None or chosen not in sources:
            which = "this id and instance" if instance else "this id"
            raise NotFoundError(f"the controller keeps no deleted key with {which}")
        return sources[chosen]

    async def _displace(self, holder: _Holder, wanted: bytes) -> bytes | None:
        """Delete any other instance that has the id, and return it if it was alive."""
        displaced = None
        if holder.known and holder.known.instance != wanted:
            with suppress(IntegrityError):  # No card knows it.
                await self._connection.objects.destroy(holder.known)
            displaced = holder.living.instance if holder.living else None
        if holder.card and holder.card.instance != wanted:
            await self._have_deleted(holder.card.instance)
            displaced = holder.card.instance
        return displaced

    async def _known(self) -> WitnessRecord | None:
        """The witness's record, unless it is of a shape that no key's has."""
        with suppress(ValueError, TypeError):
            known = await self._connection.witness.find(self._object_id)
            if known and (known.kind, known.id, known.predecessor) == ("key", self._id, None):
                Submission(request=b"", instance=known.instance, label=known.label, blob=known.blob)
                if BlobHeader.of(known.blob).version == known.version and not known.tail:
                    return known
        return None

    async def _is_true(
        self, living: WitnessRecord, examined: WitnessRecord, group: str | None, source: _Source
    ) -> bool:
        """Whether the witness says of the key what a card does."""
        examined = await self._with_public(examined, source)
        sealed = ("type", "flags", "generation", "expiry", "terms", "version", "public_key")
        return living.group == group and all(
            getattr(living, it) == getattr(examined, it) for it in sealed
        )

    async def _served(self) -> tuple[_Source | None, Description | None]:
        """What has the id at the controller: as a key to bring back, and as a card sees it."""
        objects = self._connection.objects
        try:
            stored = await objects.fetch(self._object_id)
            card, reply = await objects.inspect(self._object_id)
        except (NotFoundError, IntegrityError):
            return None, None
        is_key = is_lasting_key(reply.delivery.blob)
        return _Source(card.instance, stored.label) if is_key else None, card

    async def _have_deleted(self, instance: bytes) -> None:
        deletion = Request(Operation.DELETE, self._object_id, instance, clock())
        # Gone already, if the witness knew it.
        if (await self._served())[1]:
            (await self._connection.session.send(deletion)).require_ok()

    async def _shown(self, sources: Sequence[_Source]) -> list[Candidate]:
        shown = []
        for source in sources[:MAX_SHOWN]:
            with suppress(IntegrityError):  # It is damaged, or gone since.
                record, group = await self._examined(source)
                with suppress(OverloadedError):
                    record = await self._with_public(record, source)
                key = key_of(record)
                candidate = Candidate(
                    instance=source.instance.hex(),
                    type=key.type,
                    usage=key.usage,
                    group=group,
                    generation=record.generation,
                    imported=key.imported,
                    fingerprint=fingerprint_of(key),
                    deleted_at=source.kept.deleted_at_ms // 1000 if source.kept else None,
                )
                shown.append(candidate)
        return shown

    async def _examined(self, source: _Source) -> tuple[WitnessRecord, str | None]:
        """The key as a card describes it, and its group's name if that can be told."""
        connection = self._connection
        reply = await connection.session.send(self._request(Operation.DESCRIBE, source))
        card = Description.decode(reply.require_ok())
        if card.instance != source.instance or not is_lasting_key(reply.delivery.blob):
            raise IntegrityError("the controller showed the card another object")
        label = connection.deleted_keys.label_of(self._object_id, source.label)
        guesses = DEFAULT_GROUP, label.group if label else DEFAULT_GROUP
        group = next((it for it in guesses if connection.names.group_id(it) == card.group), None)
        record = WitnessRecord(
            object_id=self._object_id,
            kind="key",
            id=self._id,
            instance=card.instance,
            terms=card.terms,
            label=source.label,
            blob=reply.delivery.blob,
            **vars(card.header),
        )
        return record, group

    async def _with_public(
        self, record: WitnessRecord, source: _Source, order: bytes | None = None
    ) -> WitnessRecord:
        if record.type not in WARM_TYPES:
            return record
        request = replace(self._request(Operation.PUBLIC_KEY, source), order=order)
        reply = await self._connection.session.send(request)
        return with_public(record, reply.require_ok())

    def _request(self, operation: Operation, source: _Source) -> Request:
        deleted = source.kept is not None
        return Request(operation, self._object_id, source.instance, clock(), deleted=deleted)


def _newest(kept: Sequence[DeletedKey]) -> dict[bytes, _Source]:
    """By lineage: a key that was deleted twice is one key, as it was last."""
    return {lineage(it): _Source(it.instance, it.label, it) for it in kept}
