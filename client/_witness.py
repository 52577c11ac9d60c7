"""The tenant's own memory of each object, which a controller cannot roll back."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from cardhive.client._entry import Entry as Entry
from cardhive.client._names import Kind
from cardhive.client._witness_schema import APPLICATION_ID, MIGRATIONS
from cardhive.host.database import Connection, Database
from cardhive.host.location import Location
from cardhive.host.pulse import take_pulse
from cardhive.host.queues import KeyedLocks
from cardhive.host.schema import moved_path
from cardhive.protocol.errors import ConflictError, InvalidInputError, NotFoundError

_Result = TypeVar("_Result")

_PAGE = 500
_ALL_GENERATIONS = range(1 << 32)

_NAMES = [column.name for column in fields(Entry)]
_CHANGING = _NAMES.index("version")
_COLUMNS = [f'"{name}"' for name in _NAMES]
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM objects"
_FIND = f"{_SELECT} WHERE object_id = ?"
_PUT = f"""
    INSERT INTO objects ({", ".join(_COLUMNS)}, searchable) VALUES ({"?, " * len(_COLUMNS)}?)
    ON CONFLICT (object_id) DO UPDATE SET searchable = excluded.searchable,
        {", ".join(f"{column} = excluded.{column}" for column in _COLUMNS[1:])}
"""
_UPDATE = f"UPDATE objects SET {' = ?, '.join(_COLUMNS[_CHANGING:])} = ? WHERE object_id = ?"
_GRAVE = "SELECT 1 FROM tombstones WHERE object_id = ? AND instance = ?"
_BURY = """
    INSERT INTO tombstones VALUES (?, ?, ?, ?)
    ON CONFLICT (object_id, label_hash) DO UPDATE SET instance = excluded.instance
"""


def _bury(connection: Connection, object_id: bytes, label: bytes, instance: bytes | None) -> None:
    connection.execute(_BURY, [object_id, label, instance, hashlib.sha256(label).digest()])


def _entry(row: tuple[Any, ...]) -> Entry:
    values = dict(zip(_NAMES, row, strict=True))
    values.update(
        disabled=bool(values["disabled"]),
        deleting=bool(values["deleting"]),
        next_counter=int(values["next_counter"]),
    )
    return Entry(**values)


def _row(entry: Entry) -> list[Any]:
    """The counter is text, because it may pass 63 bits. Truth values and enums are numbers."""
    *values, next_counter = vars(entry).values()
    return [*(int(it) if isinstance(it, int) else it for it in values), str(next_counter)]


def _folded(text: str) -> str:
    """Databases disagree on the case of letters beyond ASCII, and on NUL."""
    return text.casefold().replace("\0", " ")


def _find(connection: Connection, object_id: bytes) -> Entry | None:
    row = connection.execute(_FIND, [object_id]).fetchone()
    return _entry(row) if row else None


def _state(entry: Entry | None) -> Entry | None:
    """Without the copy of the blob, which any use may renew."""
    return replace(entry, blob=b"", tail=b"") if entry and not entry.deleting else None


def _is_lost(path: Path) -> bool:
    """One that has moved needs no rebuild, and opening it says so."""
    return not path.exists() and not moved_path(path).exists()


def unknown(kind: Kind) -> NotFoundError:
    return NotFoundError(f"there is no {kind} with this id")


class Witness:
    def __init__(self, database: Database) -> None:
        self._database = database

    @classmethod
    async def open(cls, location: Location, *, create: bool = False) -> Self:
        """A lost witness is an error: an empty one would forget which codes are spent."""
        if (
            not create
            and isinstance(location, Path)
            and await asyncio.to_thread(_is_lost, location)
        ):
            raise InvalidInputError(
                f"the witness {location} is missing: the admin can run `cardhive witness rebuild`"
            )
        return cls(
            await Database.open(location, MIGRATIONS, application_id=APPLICATION_ID, create=create)
        )

    async def close(self) -> None:
        await self._database.close()

    def locks(self, max_waiting: int) -> KeyedLocks:
        return self._database.locks("turns", max_waiting)

    async def take_pulse(self) -> None:
        await take_pulse(self._database)

    async def find(self, object_id: bytes) -> Entry | None:
        row = await self._database.lookup(_FIND, object_id)
        return _entry(row) if row else None

    async def page(
        self, kind: Kind, after: str, limit: int, user: str | None = None, search: str | None = None
    ) -> list[Entry]:
        """`user` is a whole name. `search` is a part of an id or a user's name, in any case."""
        conditions = {"kind = ?": kind, "id > ?": after}
        if user is not None:
            conditions['"user" = ?'] = user
        if search is not None:
            literal = re.sub("[%_!]", r"!\g<0>", _folded(search))
            conditions["searchable LIKE ? ESCAPE '!'"] = f"%{literal}%"
        query = f"{_SELECT} WHERE {' AND '.join(conditions)} AND deleting = 0 ORDER BY id LIMIT ?"
        return await self._select(query, *conditions.values(), limit)

    async def owned_by(self, user: str, kind: Kind) -> list[Entry]:
        """With those that are buried, and that no card has deleted yet."""
        return await self._select(f'{_SELECT} WHERE "user" = ? AND kind = ?', user, kind)

    async def expired(self, now: int, limit: int) -> list[Entry]:
        return await self._select(f"{_SELECT} WHERE expiry > 0 AND expiry <= ? LIMIT ?", now, limit)

    async def walk(self, generations: range = _ALL_GENERATIONS) -> AsyncIterator[list[Entry]]:
        """The entries made in these generations, a page at a time."""
        query = (
            f"{_SELECT} WHERE object_id > ? AND generation >= ? AND generation < ? "
            f"ORDER BY object_id LIMIT {_PAGE}"
        )
        after = b""
        while page := await self._select(query, after, generations.start, generations.stop):
            yield page
            after = page[-1].object_id

    async def histories(
        self, object_ids: list[bytes]
    ) -> tuple[list[Entry], list[tuple[bytes, bytes]]]:
        """The live entries under these ids, and the id and label of each deleted object."""
        among = f"WHERE object_id IN ({', '.join('?' * len(object_ids))})"
        graves = f"SELECT object_id, label FROM tombstones {among} AND instance IS NOT NULL"
        return (
            await self._select(f"{_SELECT} {among} AND deleting = 0", *object_ids),
            await self._database.read(lambda it: list(it.execute(graves, object_ids))),
        )

    async def starting_with(self, prefix: bytes) -> Entry | None:
        query = f"{_SELECT} WHERE object_id >= ? ORDER BY object_id LIMIT 1"
        found = await self._select(query, prefix)
        return found[0] if found and found[0].object_id.startswith(prefix) else None

    async def _select(self, query: str, *parameters: object) -> list[Entry]:
        return await self._database.read(
            lambda connection: [_entry(row) for row in connection.execute(query, parameters)]
        )

    async def expect(self, object_id: bytes, label: bytes) -> None:
        """An object counts as dead until `add`, so one whose reply was lost can be cleared away."""
        await self._database.write(
            lambda connection: _bury(connection, object_id, label, None),
            about=object_id,
        )

    async def add(self, entry: Entry, *, over: Entry | None = None) -> None:
        """`over` is the entry that the caller found, and means to replace.

        A turn can be lost unnoticed. Writing blindly could then undo a spent code or a deletion.
        """

        def add(connection: Connection) -> None:
            buried = connection.execute(_GRAVE, [entry.object_id, entry.instance]).fetchone()
            if buried or _state(_find(connection, entry.object_id)) != _state(over):
                raise ConflictError(f"another process changed {entry.id!r} meanwhile: try again")
            connection.execute(
                "DELETE FROM tombstones WHERE object_id = ? AND label = ?",
                [entry.object_id, entry.label],
            )
            connection.execute(
                _PUT, [*_row(entry), _folded("\n".join([entry.id, entry.user or ""]))]
            )

        await self._database.write(add, about=entry.object_id)

    async def change(
        self, seen: Entry, rule: Callable[[Entry], tuple[Entry, _Result]]
    ) -> tuple[Entry, _Result]:
        """Apply `rule` to the entry as it is now, in one transaction."""

        def change(connection: Connection) -> tuple[Entry, _Result]:
            before = _find(connection, seen.object_id)
            if before is None or before.deleting or before.instance != seen.instance:
                raise unknown(seen.kind)
            after, result = rule(before)
            if after != before:
                connection.execute(_UPDATE, [*_row(after)[_CHANGING:], after.object_id])
            return after, result

        return await self._database.write(change, about=seen.object_id)

    async def renew_copy(self, entry: Entry, blob: bytes) -> None:
        query = "UPDATE objects SET blob = ?, tail = ? WHERE object_id = ? AND instance = ?"
        await self._database.write(
            lambda it: it.execute(query, [blob, b"", entry.object_id, entry.instance]).rowcount,
            about=entry.object_id,
        )

    async def bury(self, entry: Entry) -> None:
        """From here on the object is refused, whatever the controller does."""

        def bury(connection: Connection) -> None:
            _bury(connection, entry.object_id, entry.label, entry.instance)
            connection.execute(
                "UPDATE objects SET deleting = 1 WHERE object_id = ? AND instance = ?",
                [entry.object_id, entry.instance],
            )

        await self._database.write(bury, about=entry.object_id)

    async def forget(self, object_id: bytes) -> None:
        """Drop a buried object's entry. Its tombstone stays for good."""
        query = "DELETE FROM objects WHERE object_id = ? AND deleting = 1"
        await self._database.write(
            lambda connection: connection.execute(query, [object_id]).rowcount, about=object_id
        )

    async def is_buried(self, object_id: bytes, label: bytes, instance: bytes | None) -> bool:
        query = "SELECT 1 FROM tombstones WHERE object_id = ? AND (label = ? OR instance = ?)"
        return await self._database.read(
            lambda connection: bool(
                connection.execute(query, [object_id, label, instance]).fetchone()
            )
        )
