"""Sealed objects on disk. Every method returns only once its change is committed."""

from dataclasses import dataclass

from cardhive.host.database import Connection, ConstraintError, Database
from cardhive.protocol.errors import ForbiddenError, UnavailableError

_MAX_WAITING_PER_OBJECT = 16
_COLUMNS = "tenant, id, instance, version, blob, label, request_tag, reply"
_SELECT = f"SELECT {_COLUMNS} FROM objects WHERE tenant = ?"
_AS_READ = "tenant = ? AND id = ? AND instance = ? AND version = ?"
_UPDATE = (
    f"UPDATE objects SET version = ?, blob = ?, request_tag = ?, reply = ? WHERE {_AS_READ} "
    "AND blob = ?"  # Resealing leaves the version as it is.
)
_CHANGED = "the object changed while a card worked on it"
_BURY = "INSERT INTO tombstones VALUES (?, ?, ?) ON CONFLICT DO NOTHING"


@dataclass(frozen=True)
class Row:
    tenant: bytes
    id: bytes
    instance: bytes
    version: int
    blob: bytes
    label: bytes
    request_tag: bytes
    reply: bytes

    @property
    def as_read(self) -> tuple[bytes, bytes, bytes, int]:
        return self.tenant, self.id, self.instance, self.version


class ObjectStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.locks = database.locks("objects", _MAX_WAITING_PER_OBJECT)

    async def find(self, tenant: bytes, object_id: bytes) -> Row | None:
        row = await self._database.lookup(f"{_SELECT} AND id = ?", tenant, object_id)
        return Row(*row) if row else None

    async def page(self, tenant: bytes, after: bytes, limit: int) -> list[Row]:
        query, values = f"{_SELECT} AND id > ? ORDER BY id LIMIT ?", (tenant, after, limit)
        return await self._database.read(
            lambda connection: [Row(*row) for row in connection.execute(query, values)]
        )

    async def update(self, old: Row, new: Row) -> None:
        values = (new.version, new.blob, new.request_tag, new.reply, *old.as_read, old.blob)
        if await self._database.change(_UPDATE, *values) != 1:
            raise UnavailableError(_CHANGED)

    async def put(self, old: Row | None, new: Row) -> None:
        """Add an object, or put a restored one in the place of `old`."""

        def put(connection: Connection) -> None:
            buried = "SELECT 1 FROM tombstones WHERE tenant = ? AND id = ? AND instance = ?"
            if connection.execute(buried, new.as_read[:3]).fetchone():
                raise ForbiddenError("this object was deleted")
            if old:
                _swap(connection, f"DELETE FROM objects WHERE {_AS_READ}", old.as_read)
                if old.instance != new.instance:
                    connection.execute(_BURY, old.as_read[:3])
            insert = (
                f"INSERT INTO objects ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?) "
                "ON CONFLICT DO NOTHING"
            )
            _swap(connection, insert, tuple(vars(new).values()))

        await self._database.write(put, about=(new.tenant, new.id))

    async def delete(self, old: Row) -> None:
        def delete(connection: Connection) -> None:
            _swap(connection, f"DELETE FROM objects WHERE {_AS_READ}", old.as_read)
            connection.execute(_BURY, old.as_read[:3])

        await self._database.write(delete, about=(old.tenant, old.id))


def _swap(connection: Connection, query: str, values: tuple[object, ...]) -> None:
    """Compare and swap: a reply that rests on a stale row must never be released."""
    try:
        changed = connection.execute(query, values).rowcount
    except ConstraintError:
        raise ForbiddenError("this tenant is no longer enrolled") from None
    if changed != 1:
        raise UnavailableError(_CHANGED)
