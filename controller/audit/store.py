"""Closed segments of the cards' chains: in the database, and later in archive files."""

import asyncio
import logging
from functools import partial
from itertools import chain

from cardhive.controller.audit.archives import Archives, StoredSegment, first_page, insert, page_in
from cardhive.controller.audit.journal import Journal
from cardhive.controller.cluster.peers import Peers
from cardhive.host.db.database import Database
from cardhive.protocol.errors import CardhiveError

_log = logging.getLogger(__name__)


class AuditStore:
    def __init__(
        self, database: Database, peers: Peers, archives: Archives, journal: Journal | None
    ) -> None:
        self._database = database
        self._archives = archives
        self._journal = journal
        self._archived = peers.rpc("archives", self._archived_here)

    async def add(self, segments: list[StoredSegment]) -> None:
        if self._journal:
            try:
                await self._journal.add(segments)
            except CardhiveError as error:
                _log.error("cannot write the audit's journal, for a fail-over: %s", error)
        await self._database.write(partial(insert, segments), about="audit")
        await self.catch_up()

    async def catch_up(self) -> None:
        """Store what the database lacks after a fail-over. Until that works, it is a gap."""
        if self._journal:
            try:
                await self._journal.replay(self._database)
            except CardhiveError as error:
                _log.error("cannot resend the audit's journal: %s", error)

    async def page(self, card: bytes, start: int, end: int) -> list[StoredSegment]:
        """A card's first few segments that start in a range, wherever they are."""
        # Archiving copies before it deletes, so reading in this order misses nothing.
        found = await self._database.read(lambda it: page_in(it, card, start, end))
        found += await self._archived_here(card, start, end, [])
        have = [segment.start for segment in found]
        found += chain(*(await self._archived.everywhere(card, start, end, have)).values())
        return first_page(found)

    async def following(self, card: bytes, start: int, end: int) -> list[StoredSegment]:
        """Like `page`, but it spares the archives if the database has the very next one."""
        found = await self._database.read(lambda it: page_in(it, card, start, end))
        return found[:1] if found and found[0].start == start else await self.page(card, start, end)

    async def _archived_here(
        self, card: bytes, start: int, end: int, but: list[int]
    ) -> list[StoredSegment]:
        page = await asyncio.to_thread(self._archives.page, card, start, end)
        return [segment for segment in page if segment.start not in but]
