"""The newest transcript that the controller has seen, and the blobs under a former hive key."""

import sqlite3
from collections.abc import AsyncIterator
from dataclasses import dataclass

from cardhive.host.database import Database
from cardhive.protocol.blob import KEY_VERSION_AT
from cardhive.protocol.codes import Size

_ROWS_PER_SCAN = 2000


@dataclass(frozen=True)
class Sealed:
    """A stored object, or with no id a context."""

    rowid: int
    tenant: bytes
    object_id: bytes | None
    blob: bytes


class HiveStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def transcript(self) -> bytes | None:
        query = "SELECT transcript FROM hive"
        row = await self._database.read(lambda connection: connection.execute(query).fetchone())
        return row[0] if row else None

    async def keep_transcript(self, encoded: bytes) -> None:
        def keep(connection: sqlite3.Connection) -> None:
            connection.execute("DELETE FROM hive")
            connection.execute("INSERT INTO hive VALUES (?)", [encoded])

        await self._database.write(keep)

    async def older_than(self, key_version: int) -> AsyncIterator[list[Sealed]]:
        """Contexts come first. Each step reads few rows, so that requests do not wait for it."""
        for table, columns, at in (
            ("contexts", "tenant, NULL, sealed", Size.TENANT + KEY_VERSION_AT),
            ("objects", "tenant, id, blob", KEY_VERSION_AT),
        ):
            query = f"SELECT rowid, {columns} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?"
            after = 0
            while rows := await self._rows(query, after):
                after = rows[-1][0]
                yield [Sealed(*it) for it in rows if it[3][at : at + 1] < bytes([key_version])]

    async def _rows(self, query: str, after: int) -> list[tuple[int, bytes, bytes | None, bytes]]:
        return await self._database.read(
            lambda connection: connection.execute(query, [after, _ROWS_PER_SCAN]).fetchall()
        )

    async def replace(self, old: Sealed, blob: bytes) -> None:
        """If a request changed the blob meanwhile, it stays for the next pass."""
        table, column = ("objects", "blob") if old.object_id else ("contexts", "sealed")
        query = f"UPDATE {table} SET {column} = ? WHERE rowid = ? AND {column} = ?"
        await self._database.write(
            lambda connection: connection.execute(query, [blob, old.rowid, old.blob]).rowcount
        )
