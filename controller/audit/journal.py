"""A controller's own copy of the last day's segments, for a store in PostgreSQL.

A promoted standby may lack them. If a witness lost the same commits, nothing else shows which
codes were spent.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Self

from cardhive.controller.audit.archives import PAGE, StoredSegment, insert
from cardhive.controller.audit.schema import AUDIT_TABLE
from cardhive.host.db.database import Connection, Database
from cardhive.host.db.opening import open_migrated
from cardhive.protocol.errors import CardhiveError

_log = logging.getLogger(__name__)

KEPT_SECONDS = 86_400

_APPLICATION_ID = int.from_bytes(b"chJo")
_MIGRATIONS = [
    AUDIT_TABLE
    + """
    -- Apart from the segments' bulk, so that going through a whole day takes seconds.
    CREATE TABLE taken (
        card BLOB NOT NULL,
        start INTEGER NOT NULL,
        -- The store's, when it took the segment. It is 0 until then.
        timeline INTEGER NOT NULL,
        PRIMARY KEY (card, start),
        FOREIGN KEY (card, start) REFERENCES audit ON DELETE CASCADE
    ) WITHOUT ROWID;
    CREATE INDEX taken_by_timeline ON taken (timeline);
    """
]
_NOTE = "INSERT INTO taken VALUES (?, ?, 0) ON CONFLICT DO NOTHING"
_OWED = "SELECT card, start FROM taken WHERE timeline < ? OR timeline > ? LIMIT 1000"
_SEGMENT = "SELECT * FROM audit WHERE card = ? AND start = ?"
_SETTLE = "UPDATE taken SET timeline = ? WHERE card = ? AND start = ?"
_PRUNE = """
    DELETE FROM audit INDEXED BY audit_by_age WHERE closed_at < ?
    AND (SELECT timeline FROM taken WHERE card = audit.card AND start = audit.start) = ?
"""
_STORED = "SELECT card, start FROM audit WHERE card = ? AND start >= ? AND start <= ?"

_Name = tuple[bytes, int]
"""A segment's card and start."""


class Journal:
    def __init__(self, file: Database) -> None:
        self._file = file
        self._replaying = asyncio.Lock()

    @classmethod
    @asynccontextmanager
    async def open(cls, folder: Path) -> AsyncIterator[Self | None]:
        """Service goes on without one: a rebuild refuses the gaps that this may leave."""
        try:
            file = await open_migrated(
                folder / "audit-journal.db",
                _MIGRATIONS,
                application_id=_APPLICATION_ID,
                bulky_table="audit",
            )
        except CardhiveError as error:
            _log.error("the audit has no journal until you remove it and restart: %s", error)
            yield None
            return
        try:
            yield cls(file)
        finally:
            await file.close()

    async def add(self, segments: list[StoredSegment]) -> None:
        def add(connection: Connection) -> None:
            insert(segments, connection)
            connection.executemany(_NOTE, [(it.card, it.start) for it in segments])

        await self._file.write(add)

    async def replay(self, store: Database) -> None:
        """Give the store what it lacks, of the segments that it has not taken on its timeline."""
        async with self._replaying:
            timeline = await store.timeline()
            while owed := await self._file.read(partial(_owed, timeline)):
                lacking = await store.read(partial(_lacking, owed))
                for at in range(0, len(lacking), PAGE):
                    page = await self._file.read(partial(_segments, lacking[at : at + PAGE]))
                    await store.write(partial(insert, page), about="audit")
                await self._file.write(partial(_settle, owed, timeline))


def _owed(timeline: int, connection: Connection) -> list[_Name]:
    return sorted(connection.execute(_OWED, [timeline, timeline]).fetchall())


def _lacking(names: list[_Name], connection: Connection) -> list[_Name]:
    stored: set[_Name] = set()
    for card, group in groupby(names, key=itemgetter(0)):
        starts = [start for _, start in group]
        stored.update(connection.execute(_STORED, [card, starts[0], starts[-1]]).fetchall())
    return [it for it in names if it not in stored]


def _segments(names: list[_Name], connection: Connection) -> list[StoredSegment]:
    return [StoredSegment(*connection.execute(_SEGMENT, it).fetchone()) for it in names]


def _settle(names: list[_Name], timeline: int, connection: Connection) -> None:
    connection.executemany(_SETTLE, [(timeline, *it) for it in names])
    connection.execute(_PRUNE, [int(time.time()) - KEPT_SECONDS, timeline])
