"""Has cards seal each blob anew after the hive's keys were rotated."""

import asyncio
import logging
from collections.abc import Callable

from cardhive.controller.hive.store import HiveStore, Sealed
from cardhive.controller.pool import Pool
from cardhive.controller.work import reseal_context, reseal_object
from cardhive.protocol.card import Card
from cardhive.protocol.errors import CardhiveError

_log = logging.getLogger(__name__)

_QUEUE = "resealing"
"""It waits in a queue of its own, as one more tenant would."""
_CARDS_PER_WORKER = 4
_PAUSE_SECONDS = 1.0


class Resealer:
    def __init__(self, store: HiveStore, pool: Pool, forget_contexts: Callable[[], None]) -> None:
        self._store = store
        self._pool = pool
        self._forget_contexts = forget_contexts
        self._damaged: set[Sealed] = set()
        self._due = asyncio.Event()

    def start(self) -> None:
        if self._pool.transcript.manifest.rotating:
            self._due.set()

    async def count(self, key_version: int) -> tuple[int, int]:
        """The blobs under earlier keys that still wait, and those that no card can open."""
        waiting = damaged = 0
        async for page in self._store.older_than(key_version):
            refused = len(self._damaged.intersection(page))
            waiting, damaged = waiting + len(page) - refused, damaged + refused
        if waiting:
            self.start()  # A client may have restored one since the last pass.
        return waiting, damaged

    async def run(self) -> None:
        self.start()
        while await self._due.wait():
            self._due.clear()
            try:
                await self._pool.settled.wait()
                if await self._pass():
                    self.start()
            except CardhiveError as error:
                _log.warning("resealing pauses: %s", error)
                await asyncio.sleep(_PAUSE_SECONDS)
                self.start()

    async def _pass(self) -> int:
        found = 0
        async for page in self._store.older_than(self._pool.transcript.manifest.key_version):
            waiting = [each for each in page if each not in self._damaged]
            found += len(waiting)
            workers = len(self._pool.ready) // _CARDS_PER_WORKER + 1
            outcomes = await asyncio.gather(
                *(self._work_off(waiting) for _ in range(workers)), return_exceptions=True
            )
            for error in filter(None, outcomes):
                raise error
        return found

    async def _work_off(self, waiting: list[Sealed]) -> None:
        while waiting:
            await self._replace(waiting.pop())

    async def _replace(self, old: Sealed) -> None:
        blob = await self._pool.on_any_card(_QUEUE, lambda card: _reseal(card, old))
        if blob is None:
            name = old.object_id.hex() if old.object_id else "a context"
            _log.error("no card can open %s of tenant %s", name, old.tenant.hex())
            self._damaged.add(old)
            return
        await self._store.replace(old, blob)
        if old.object_id is None:
            self._forget_contexts()


async def _reseal(card: Card, old: Sealed) -> bytes | None:
    if old.object_id is None:
        return await reseal_context(card, old.blob)
    return await reseal_object(card, old.tenant, old.object_id, old.blob)
