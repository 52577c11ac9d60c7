"""A controller's own copy of the last day's segments, for a store in PostgreSQL.

A promoted standby may lack them. If a witness lost the same commits, nothing else shows which
codes were spent.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Self

from cardhive.controller.audit.archives import PAGE, StoredSegment
from cardhive.controller.audit.schema import AUDIT_TABLE
from cardhive.host.db.database import Connection, Database
from cardhive.host.db.opening import open_migrated

KEPT_SECONDS = 86_400

_APPLICATION_ID = int.from_bytes(b"chJo")
_MIGRATIONS = [
    AUDIT_TABLE
    + """
    -- The store's, when it took the segment. It is 0 until then.
    ALTER TABLE audit ADD COLUMN timeline INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX audit_by_timeline ON audit (timeline);
    """
]
_ADD = "INSERT INTO audit VALUES (?, ?, ?, ?, ?, 0) ON CONFLICT DO NOTHING"
_OWED = f"""
    SELECT card, start, closed_at, checkpoint, entries FROM audit WHERE timeline < ? LIMIT {PAGE}
"""
_SETTLE = "UPDATE audit SET timeline = ? WHERE card = ? AND start = ?"
_PRUNE = "DELETE FROM audit INDEXED BY audit_by_age WHERE closed_at < ? AND timeline >= ?"


class Journal:
    def __init__(self, file: Database) -> None:
        self._file = file
        self._replaying = asyncio.Lock()

    @classmethod
    @asynccontextmanager
    async def open(cls, folder: Path) -> AsyncIterator[Self]:
        file = await open_migrated(
            folder / "audit-journal.db",
            _MIGRATIONS,
            application_id=_APPLICATION_ID,
            bulky_table="audit",
        )
        try:
            yield cls(file)
        finally:
            await file.close()

    async def add(self, segments: list[StoredSegment]) -> None:
        rows = [tuple(vars(segment).values()) for segment in segments]
        await self._file.write(lambda it: it.executemany(_ADD, rows).rowcount)

    async def replay(
        self, timeline: int, store: Callable[[list[StoredSegment]], Awaitable[None]]
    ) -> None:
        """Give `store` what it has not taken on this timeline."""
        async with self._replaying:
            while rows := await self._file.read(
                lambda it: it.execute(_OWED, [timeline]).fetchall()
            ):
                segments = [StoredSegment(*row) for row in rows]
                await store(segments)
                await self._settle(segments, timeline)

    async def _settle(self, segments: list[StoredSegment], timeline: int) -> None:
        def settle(connection: Connection) -> None:
            connection.executemany(_SETTLE, [(timeline, it.card, it.start) for it in segments])
            connection.execute(_PRUNE, [int(time.time()) - KEPT_SECONDS, timeline])

        await self._file.write(settle)
