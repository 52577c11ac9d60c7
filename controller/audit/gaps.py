"""Counts the gaps in the stored trail, as an auditor would: numbers that no segment explains.

The count is in the database, so it outlasts the crash that caused a gap, and all controllers agree.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple, Self

from cardhive.controller.audit.archives import StoredSegment
from cardhive.controller.audit.store import AuditStore
from cardhive.controller.cards.roster import Roster
from cardhive.host.bugs import describe_bug
from cardhive.host.db.database import Connection, Database
from cardhive.protocol.audit import Checkpoint
from cardhive.protocol.errors import CardhiveError

_log = logging.getLogger(__name__)

_POLL_SECONDS = 2.0
# The first count after an upgrade reads the whole trail, and must not hold up the start.
_START_SECONDS = 3.0
_SAVE = """
    INSERT INTO audit_coverage VALUES (?, ?, ?, ?, ?) ON CONFLICT (card) DO UPDATE
    SET covered = excluded.covered, closed_gaps = excluded.closed_gaps, reached = excluded.reached,
        gap_found_at = excluded.gap_found_at
    WHERE excluded.reached > audit_coverage.reached
"""


class Coverage(NamedTuple):
    covered: int = 0
    """Where the card's last stored segment ends."""
    closed_gaps: int = 0
    """Those before that."""
    reached: int = 0
    """The highest number that the card has signed for."""
    gap_found_at: int | None = None

    @property
    def gaps(self) -> int:
        return self.closed_gaps + (self.reached > self.covered)

    def after(self, segments: Iterable[StoredSegment]) -> Self:
        covered, gaps = self.covered, self.closed_gaps
        for segment in segments:
            gaps += (segment.start > covered) + (not segment.entries)
            covered = Checkpoint.decode(segment.checkpoint).end
        return self._replace(covered=covered, closed_gaps=gaps)


class GapCounter:
    def __init__(self, database: Database, store: AuditStore, roster: Roster) -> None:
        self._database = database
        self._store = store
        self._roster = roster
        self._cards: dict[bytes, Coverage] = {}
        self._reached: dict[bytes, int] = {}
        self._news = asyncio.Event()
        self._counted = asyncio.Event()

    @property
    def total(self) -> int:
        return sum(it.gaps for it in self._cards.values())

    @property
    def newest_found_at(self) -> int | None:
        """Gaps never close, so this is how an operator tells a new one from the old."""
        dates = (it.gap_found_at for it in self._cards.values() if it.gaps)
        return max(filter(None, dates), default=None)

    def note(self, card_id: bytes, reached: int) -> None:
        """The card has signed up to this number, and all that we have of that is stored."""
        self._reached[card_id] = max(reached, self._reached.get(card_id, 0))
        self._news.set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._run())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._counted.wait(), _START_SECONDS)
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _run(self) -> None:
        while True:
            self._news.clear()
            try:
                await self._count()
            except CardhiveError:
                pass  # While the database is away, the last count stands.
            except Exception as error:
                _log.error("cannot count the audit's gaps: %s", describe_bug(error))
            self._counted.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._news.wait()

    async def _count(self) -> None:
        self._cards = await self._database.read(_all)
        members = self._roster.transcript.members
        erased = {card: it.erasure.end for card, it in members.items() if it.erasure}
        for card_id, reached in (self._reached | erased).items():
            coverage = self._cards.get(card_id, Coverage())
            if reached > coverage.reached:
                self._cards[card_id] = await self._read_on(card_id, coverage, reached)

    async def _read_on(self, card_id: bytes, coverage: Coverage, reached: int) -> Coverage:
        known = coverage.gaps
        while coverage.covered < reached:
            if not (page := await self._store.following(card_id, coverage.covered, reached)):
                break
            coverage = coverage.after(page)
        coverage = coverage._replace(reached=reached)
        if coverage.gaps > known:
            coverage = coverage._replace(gap_found_at=int(time.time()))
        await self._database.change(_SAVE, card_id, *coverage)
        return coverage


def _all(connection: Connection) -> dict[bytes, Coverage]:
    rows = connection.execute(f"SELECT card, {', '.join(Coverage._fields)} FROM audit_coverage")
    return {card: Coverage(*numbers) for card, *numbers in rows}
