"""Bringing a controller that was rolled back, or lost, up to what the witness knows."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from cardhive.client._objects import Objects
from cardhive.client._witness import Entry
from cardhive.protocol.blob import Header
from cardhive.protocol.codes import Right
from cardhive.protocol.errors import InvalidInputError
from cardhive.protocol.messages import StoredObject

_Item = TypeVar("_Item")

# Below the bound on a tenant's queue, so that logins go on meanwhile.
_AT_ONCE = 16


@dataclass
class Restoration:
    current: int = 0
    restored: int = 0
    deleted: int = 0
    unknown: int = 0
    """Objects that the controller holds and the witness never heard of. They are left alone."""


async def for_each(items: Iterable[_Item], work: Callable[[_Item], Awaitable[None]]) -> None:
    """A few at a time. After an error no more are begun."""
    waiting = list(items)

    async def worker() -> None:
        try:
            while waiting:
                await work(waiting.pop())
        finally:
            waiting.clear()

    for outcome in await asyncio.gather(
        *(worker() for _ in range(_AT_ONCE)), return_exceptions=True
    ):
        if outcome:
            raise outcome


async def restore_controller(objects: Objects) -> Restoration:
    """An object is restored at its next use anyway. This does them all, and deletions too."""
    objects.session.require(Right.DELETE)
    witness, counts = objects.witness, Restoration()
    current: set[bytes] = set()

    async def compare(stored: StoredObject) -> None:
        async with objects.turns.take(stored.id):
            if entry := await witness.find(stored.id):
                if await objects.renew_copy(entry, stored):
                    entry = replace(entry, blob=stored.blob, tail=b"")
                if _is_current(stored, entry):
                    current.add(stored.id)
            elif await witness.is_buried(stored.id, stored.label, None):
                await objects.clear_away(stored.id)
                counts.deleted += 1
            else:
                counts.unknown += 1

    async def mend(seen: Entry) -> None:
        async with objects.turns.take(seen.object_id):
            if (entry := await witness.find(seen.object_id)) is None:
                return
            if entry.deleting:
                await objects.destroy(entry)
                counts.deleted += 1
            elif entry.object_id in current:
                counts.current += 1
            else:
                await objects.restore(entry)
                counts.restored += 1

    async for page in objects.stored():
        await for_each(page, compare)
    async for entries in witness.walk():
        await for_each(entries, mend)
    return counts


def _is_current(stored: StoredObject, entry: Entry) -> bool:
    with suppress(InvalidInputError):
        version = Header.of(stored.blob).version
        same = version == entry.version and stored.blob == entry.newest_blob
        return stored.label == entry.label and (version > entry.version or same)
    return False
