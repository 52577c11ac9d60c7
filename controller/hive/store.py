"""The newest transcript that the controller has seen, and the blobs under a former hive key."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from cardhive.controller.cluster.peers import Peers
from cardhive.host.database import Connection, Database
from cardhive.protocol.blob import KEY_VERSION_AT
from cardhive.protocol.codes import Size
from cardhive.protocol.errors import ConflictError

_ROWS_PER_SCAN = 2000
_CONTEXTS = "SELECT tenant, NULL, sealed, access FROM contexts WHERE access > ? ORDER BY access"
_OBJECTS = "SELECT tenant, id, blob, NULL FROM objects WHERE (tenant, id) > (?, ?) ORDER BY 1, 2"


@dataclass(frozen=True)
class Sealed:
    """A stored object, or with no id a context."""

    tenant: bytes
    object_id: bytes | None
    blob: bytes
    access: bytes | None
    """A context's key in its table."""


class HiveStore:
    def __init__(self, database: Database, peers: Peers) -> None:
        self._database = database
        self._peers = peers

    async def transcript(self, longer_than: int = 0) -> bytes | None:
        query = "SELECT transcript FROM hive WHERE length(transcript) > ?"
        row = await self._database.lookup(query, longer_than)
        return row[0] if row else None

    async def keep_transcript(self, encoded: bytes) -> None:
        def keep(connection: Connection) -> None:
            stored = connection.execute("SELECT transcript FROM hive").fetchone()
            if stored and not encoded.startswith(stored[0]):
                raise ConflictError("another controller has just been given another transcript")
            connection.execute("DELETE FROM hive")
            connection.execute("INSERT INTO hive VALUES (1, ?)", [encoded])

        await self._peers.write(keep)

    async def older_than(self, key_version: int) -> AsyncIterator[list[Sealed]]:
        """Contexts come first. Each step reads few rows, so that requests do not wait for it."""
        after: Sequence[object]
        for query, after, at in (
            (_CONTEXTS, [b""], Size.TENANT + KEY_VERSION_AT),
            (_OBJECTS, [b"", b""], KEY_VERSION_AT),
        ):
            while page := await self._page(query, after):
                last = page[-1]
                after = [last.tenant, last.object_id] if last.access is None else [last.access]
                yield [it for it in page if it.blob[at : at + 1] < bytes([key_version])]

    async def _page(self, query: str, after: Sequence[object]) -> list[Sealed]:
        query += f" LIMIT {_ROWS_PER_SCAN}"
        return await self._database.read(
            lambda connection: [Sealed(*row) for row in connection.execute(query, after)]
        )

    async def replace(self, old: Sealed, blob: bytes) -> None:
        """If a request changed the blob meanwhile, it stays for the next pass."""
        if old.object_id:
            query = "UPDATE objects SET blob = ? WHERE tenant = ? AND id = ? AND blob = ?"
            await self._database.change(query, blob, old.tenant, old.object_id, old.blob)
        else:
            query = "UPDATE contexts SET sealed = ? WHERE access = ? AND sealed = ?"
            values = [blob, old.access, old.blob]
            await self._peers.write(lambda it: it.execute(query, values).rowcount)
