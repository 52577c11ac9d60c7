"""What tokens and keys have in common: being made, used, restored and deleted."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from cardhive.client import _input
from cardhive.client._funds import Funds
from cardhive.client._names import Kind, Label, Names
from cardhive.client._session import (
    MissingAtControllerError,
    Reply,
    Request,
    Session,
)
from cardhive.client._turns import Turns
from cardhive.client._types import Page
from cardhive.client._witness import Entry, Witness, unknown
from cardhive.protocol.blob import TAIL_SIZE, key_version_of
from cardhive.protocol.channel import CLOCK_MODULUS
from cardhive.protocol.codes import Operation, Right, Size
from cardhive.protocol.errors import (
    CardhiveError,
    ConflictError,
    ForbiddenError,
    IntegrityError,
    NotFoundError,
    OutOfCreditsError,
)
from cardhive.protocol.messages import MAX_PAGE, Credits, ObjectList, StoredObject
from cardhive.protocol.payloads import Creation, Description

_Item = TypeVar("_Item")


def clock() -> int:
    return int(time.time())


def expiry_of(expires_at: int | None) -> int:
    if expires_at is None:
        return 0
    return _input.number(
        "expires_at, a Unix time to come,", expires_at, clock() + 1, CLOCK_MODULUS - 1
    )


def with_copy(entry: Entry, reply: Reply) -> Entry:
    """Keep the token's newest blob, for a controller that may one day be restored from backup."""
    delivery = reply.delivery
    if len(delivery.tail) != TAIL_SIZE:
        return entry
    return replace(entry, version=delivery.version, tail=delivery.tail)


class Objects:
    def __init__(self, session: Session, witness: Witness, turns: Turns, names: Names) -> None:
        self.session = session
        self.witness = witness
        self.names = names
        self.turns = turns
        self.funds = Funds()
        self.verdicts: Counter[str | None] = Counter()
        """By the reason for refusal."""

    def id_of(self, kind: Kind, name: str) -> bytes:
        return self.names.object_id(kind, _input.text("an id", name))

    async def get(self, kind: Kind, name: str) -> Entry:
        return await self._entry(kind, self.id_of(kind, name))

    async def _entry(self, kind: Kind, object_id: bytes) -> Entry:
        entry = await self.witness.find(object_id)
        if entry is None or entry.deleting:
            raise unknown(kind)
        return entry

    @asynccontextmanager
    async def hold(self, kind: Kind, name: str) -> AsyncIterator[Entry]:
        object_id = self.id_of(kind, name)
        async with self.turns.take(object_id):
            yield await self._entry(kind, object_id)

    async def page(
        self, kind: Kind, after: str | None, limit: int, view: Callable[[Entry], _Item]
    ) -> Page[_Item]:
        _input.number("limit", limit, 1, MAX_PAGE)
        start = _input.text("after", after) if after else ""
        entries = await self.witness.page(kind, start, limit + 1)
        following = entries[limit - 1].id if len(entries) > limit else None
        return Page(items=[view(entry) for entry in entries[:limit]], next=following)

    async def create(
        self,
        operation: Operation,
        label: Label,
        creation: Creation,
        details: bytes,
        complete: Callable[[Entry, bytes], Entry],
        *,
        amend: Callable[[Request], Request] = lambda request: request,
    ) -> tuple[Entry, Reply]:
        """`complete` adds to the entry what follows the instance in the card's reply."""
        object_id = self.id_of(label.kind, label.id)
        sealed_label = self.names.seal(label)
        creation = replace(creation, flags=creation.flags | self.session.context.terms.flags)
        payload = creation.encode() + details
        request = Request(operation, object_id, None, clock(), payload, label=sealed_label)
        if operation is Operation.GENERATE_KEY:
            request = replace(request, key_type=creation.type)
        request = amend(request)
        async with self.turns.take(object_id):
            known = await self.witness.find(object_id)
            if known and not known.deleting:
                raise ConflictError(f"a {label.kind} with this id exists already")
            await self.witness.expect(object_id, sealed_label)
            try:
                reply = await self.session.send(request)
            except ConflictError:
                await self.clear_away(object_id)
                reply = await self.session.send(request)
            result = reply.require_ok()
            entry = Entry(
                object_id=object_id,
                instance=result[: Size.INSTANCE],
                generation=reply.exchange.channel.generation,
                label=sealed_label,
                blob=reply.delivery.blob,
                **vars(creation),
                **vars(label),
            )
            entry = complete(entry, result[Size.INSTANCE :])
            await self.witness.add(entry)
        return entry, reply

    async def clear_away(self, object_id: bytes) -> None:
        """Delete what the controller holds under an id, but only if the witness buried it."""
        with suppress(NotFoundError, MissingAtControllerError):
            stored = await self._fetch(object_id)
            instance = (await self.inspect(object_id)).instance
            if not await self.witness.is_buried(object_id, stored.label, instance):
                raise ConflictError(
                    "the controller holds an object with this id that the witness does not know"
                )
            deletion = Request(Operation.DELETE, object_id, instance, clock())
            (await self.session.send(deletion)).require_ok()

    async def _fetch(self, object_id: bytes) -> StoredObject:
        return await self.session.call("GET", f"/v1/objects/{object_id.hex()}", StoredObject)

    async def stored(self) -> AsyncIterator[list[StoredObject]]:
        """What the controller says that it holds, a page at a time."""
        after = b""
        while True:
            path = f"/v1/objects?after={after.hex()}&limit={MAX_PAGE}"
            if not (page := (await self.session.call("GET", path, ObjectList)).objects):
                return
            if page[-1].id <= after:
                raise IntegrityError("the controller's list of objects goes round in circles")
            yield page
            after = page[-1].id

    async def inspect(self, object_id: bytes) -> Description:
        """Ask a card about whatever the controller holds under this id."""
        reply = await self.session.send(Request(Operation.DESCRIBE, object_id, None, clock()))
        return Description.decode(reply.require_ok())

    async def describe(self, entry: Entry, *, spends: bool = False) -> Description:
        """With `spends`, it fails as a use would if there is no credit for one."""
        reply = await self.use(entry, Operation.DESCRIBE, clock(), spends=spends)
        description = Description.decode(reply.require_ok())
        if description.instance != entry.instance:
            raise IntegrityError("the controller showed the card another instance of this object")
        return description

    async def use(
        self,
        entry: Entry,
        operation: Operation,
        now: int,
        payload: bytes = b"",
        *,
        spends: bool = False,
        avoid: Sequence[bytes] = (),
    ) -> Reply:
        request = Request(
            operation,
            entry.object_id,
            entry.instance,
            now,
            payload,
            entry.version,
            spends,
            avoid=avoid,
        )
        try:
            reply = await self._send_or_restore(entry, request)
        except OutOfCreditsError:
            self.funds.note(entry, Credits(left=0, low=True))
            raise
        if reply.delivery.credits:
            self.funds.note(entry, reply.delivery.credits)
        if reply.delivery.key_version > key_version_of(entry.blob):
            # The verdict stands without it, and the next use tries again.
            with suppress(CardhiveError):
                await self.renew_copy(entry, await self._fetch(entry.object_id))
        return reply

    async def renew_copy(self, entry: Entry, stored: StoredObject) -> bool:
        """Take a resealed blob as our copy: once for each rotation that the custodians signed."""
        version = key_version_of(stored.blob)
        if version <= key_version_of(entry.blob) or len(stored.blob) != len(entry.blob):
            return False
        if stored.label != entry.label:  # An older database may hold a predecessor under this id.
            return False
        if version > self.session.manifest.key_version:
            await self.session.transcript()
        if version > self.session.manifest.key_version:
            return False
        await self.witness.renew_copy(entry, stored.blob)
        return True

    async def _send_or_restore(self, entry: Entry, request: Request) -> Reply:
        try:
            return await self.session.send(request)
        except MissingAtControllerError:
            await self.restore(entry)
        return await self.session.send(replace(request, version=0))

    async def restore(self, entry: Entry) -> None:
        """Give the controller our copy. It keeps its own if that is whole and no older."""
        request = Request(
            Operation.RESTORE, entry.object_id, entry.instance, clock(), label=entry.label
        )
        try:
            reply = await self.session.send(replace(request, blob=entry.newest_blob))
        except IntegrityError:
            if not entry.tail:
                raise
            reply = await self.session.send(replace(request, blob=entry.blob))
        reply.require_ok()

    async def delete(self, kind: Kind, name: str) -> None:
        """If the controller fails, the object stays refused, and another call finishes the job."""
        self.session.require(Right.DELETE)
        object_id = self.id_of(kind, name)
        async with self.turns.take(object_id):
            if (entry := await self.witness.find(object_id)) is None:
                raise unknown(kind)
            await self.destroy(entry)

    async def remove_expired(self) -> int:
        self.session.require(Right.DELETE)
        removed = 0
        while expired := await self.witness.expired(clock(), MAX_PAGE):
            for seen in expired:
                async with self.turns.take(seen.object_id):
                    entry = await self.witness.find(seen.object_id)
                    if entry and entry.instance == seen.instance:
                        await self.destroy(entry)
                        removed += 1
        return removed

    async def destroy(self, entry: Entry) -> None:
        """Call it in the object's turn."""
        await self.witness.bury(entry)
        deletion = Request(Operation.DELETE, entry.object_id, entry.instance, clock())

        async def send() -> None:
            with suppress(MissingAtControllerError):
                (await self.session.send(deletion)).require_ok()

        try:
            await send()
        except IntegrityError:
            # A card deletes only what it can open, so a damaged blob is mended first. If it was
            # the reply that was damaged, the object is gone, and the controller refuses that.
            with suppress(ForbiddenError):
                await self.restore(entry)
            await send()
        await self.witness.forget(entry.object_id)
