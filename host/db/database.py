"""What the store and the witness ask of a database, be it SQLite or PostgreSQL.

Their SQL is what both understand: `?` for a parameter, the types BLOB, INTEGER and TEXT,
`ON CONFLICT`, no rowid, and no number in place of a condition.
"""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from cardhive.host.db.location import Location
from cardhive.host.queues import KeyedLocks

T = TypeVar("T")

BUSY_TIMEOUT_SECONDS = 5.0

ConstraintError = sqlite3.IntegrityError
"""Either database raises it. The function that meets it must raise too, and not go on."""


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchone(self) -> Any: ...

    def fetchall(self) -> list[Any]: ...

    def __iter__(self) -> Iterator[Any]: ...


class Connection(Protocol):
    def execute(self, query: str, parameters: Sequence[Any] = ..., /) -> Cursor: ...

    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> Cursor: ...


class Database(ABC):
    """Several processes may share one. Use it from the loop that opened it.

    `read` and `write` take a function of the connection, and run it on another thread. It must
    fetch what it returns, and may not begin or end a transaction. When the database itself
    fails, every method raises `UnavailableError`.
    """

    location: Location

    @abstractmethod
    async def read(self, function: Callable[[Connection], T]) -> T:
        """Run `function` on one snapshot of the committed data."""

    @abstractmethod
    async def scan(self, function: Callable[[Connection], T]) -> T:
        """A `read` that no index bounds. It holds up no other call, and may have to wait."""

    @abstractmethod
    async def lookup(self, query: str, *key: object) -> tuple[Any, ...] | None:
        """The one committed row that a unique key selects."""

    @abstractmethod
    async def write(self, function: Callable[[Connection], T], *, about: Hashable = None) -> T:
        """Run `function` as one atomic change, and return its result once that is on disk.

        Writes run one at a time, so what it has read stays true until it ends. With `about`, it
        keeps to the rows of that one thing, and writes about others may run beside it.

        If it raises, its changes alone are undone. If the caller is cancelled, the change is made
        whole or not at all, and any later call sees which. Constraints must not be deferred:
        one that fails at the commit fails every write that shares it.
        """

    @abstractmethod
    async def change(self, query: str, *values: object) -> int:
        """Commit one statement, and return how many rows it changed.

        It need not wait for a `write`, so both must compare and swap the rows that they share.
        """

    async def timeline(self) -> int:
        """It changes when a standby is promoted."""
        return 0

    async def is_in_doubt(self) -> bool:
        """Whether a standby was promoted, and nobody has yet found or declared it whole."""
        return False

    async def declare_whole(self, timeline: int) -> None:  # noqa: B027
        """The rows were mended on that timeline, so those with a `cure_for_loss` may go on."""

    @abstractmethod
    def locks(self, name: str, max_waiting: int) -> KeyedLocks:
        """On PostgreSQL they hold against every host's locks of that name. Else, just here."""

    @abstractmethod
    async def close(self) -> None:
        """Finish the calls already made, then disconnect."""
