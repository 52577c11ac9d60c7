"""A folder of archives: SQLite files of segments, which never change. Everything here blocks."""

import hashlib
import os
import shutil
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cardhive.controller.audit.schema import AUDIT_TABLE
from cardhive.host.db.database import Connection
from cardhive.host.db.schema import open_checked, open_reader
from cardhive.host.db.snapshots import TIME_FORMAT, take_snapshot
from cardhive.host.files import (
    explaining_os_errors,
    hand_over,
    private_directory,
    sync_directory,
)
from cardhive.protocol.errors import UnavailableError

PAGE = 16

_APPLICATION_ID = int.from_bytes(b"chAr")
_VERSION = 1
_NAME_DIGITS = 12
_DRAFT = ".draft"

_Spans = dict[bytes, tuple[int, int]]
"""The first and the last start of each card."""


@dataclass(frozen=True)
class StoredSegment:
    card: bytes
    start: int
    closed_at: int
    checkpoint: bytes
    entries: bytes


def insert(segments: Iterable[StoredSegment], connection: Connection) -> None:
    query = "INSERT INTO audit VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
    connection.executemany(query, [tuple(vars(it).values()) for it in segments])


def page_in(connection: Connection, card: bytes, start: int, end: int) -> list[StoredSegment]:
    query = "SELECT * FROM audit WHERE card = ? AND start >= ? AND start < ? ORDER BY start LIMIT ?"
    return [StoredSegment(*row) for row in connection.execute(query, [card, start, end, PAGE])]


def first_page(segments: Iterable[StoredSegment]) -> list[StoredSegment]:
    """A crash can leave a segment in two places."""
    by_start = {segment.start: segment for segment in segments}
    return [by_start[start] for start in sorted(by_start)[:PAGE]]


class Archives:
    def __init__(self, beside: Path) -> None:
        self.folder = beside / "audit-archive"
        self._spans: dict[tuple[str, int, int], _Spans] = {}

    def names(self) -> set[str]:
        return {name for name, _, _ in self._files()}

    def page(self, card: bytes, start: int, end: int) -> list[StoredSegment]:
        """It opens only the files that can have a part of the page, however many there are."""
        known = self._spans
        self._spans = known = {
            file: known[file] if file in known else self._spans_of(file[0])
            for file in self._files()
        }
        found: list[StoredSegment] = []
        spans = sorted((*it[card], file[0]) for file, it in known.items() if card in it)
        for first, last, name in spans:
            if first >= end or (len(found) == PAGE and first > found[-1].start):
                break
            if last >= start:
                with self._reading(name) as connection:
                    found = first_page([*found, *page_in(connection, card, start, end)])
        return found

    def write(self, pages: Iterable[list[StoredSegment]]) -> str:
        """Whole and on disk, or not at all. The same segments get the same name on any host."""
        draft, keys, closed_at = self.folder / _DRAFT, hashlib.sha256(), 0
        private_directory(self.folder)
        with explaining_os_errors("write", draft):
            shutil.rmtree(draft, ignore_errors=True)
            file = private_directory(draft, personal=True) / "archive"
            try:
                with closing(sqlite3.connect(file)) as connection, connection:
                    connection.executescript(
                        f"PRAGMA journal_mode = OFF; {AUDIT_TABLE}"
                        f"PRAGMA application_id = {_APPLICATION_ID};"
                        f"PRAGMA user_version = {_VERSION};"
                    )
                    for page in pages:
                        insert(page, connection)
                        keys.update(b"".join(it.card + it.start.to_bytes(8) for it in page))
                        closed_at = page[-1].closed_at
                hand_over(file)
                with file.open("rb") as written:
                    os.fsync(written.fileno())
                date = time.strftime(TIME_FORMAT, time.gmtime(closed_at))
                name = f"{date}-{keys.hexdigest()[:_NAME_DIGITS]}.db"
                file.replace(self.folder / name)
                sync_directory(self.folder)
            except sqlite3.Error as error:
                raise UnavailableError(f"cannot write to {self.folder}: {error}") from None
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        return name

    def keys(self, name: str, after: int, limit: int) -> list[tuple[bytes, int]]:
        """The card and the start of the segments, past the first so many."""
        query = "SELECT card, start FROM audit WHERE rowid > ? ORDER BY rowid LIMIT ?"
        with self._reading(name) as connection:
            return connection.execute(query, [after, limit]).fetchall()

    def copy_to(self, other: "Archives") -> int:
        """Those that the other folder lacks. Returns their number."""
        lacking = [name for name in sorted(self.names() - other.names()) if self._spans_of(name)]
        for name in lacking:
            target = private_directory(other.folder) / name
            take_snapshot(self.folder / name, target, _open_checked)
        return len(lacking)

    def _files(self) -> list[tuple[str, int, int]]:
        """With size and time, since an operator may be copying one in."""
        with explaining_os_errors("read", self.folder):
            if not self.folder.exists():
                return []
            with os.scandir(self.folder) as entries:
                files = [it for it in entries if it.name.endswith(".db")]
            return [(it.name, it.stat().st_size, it.stat().st_mtime_ns) for it in files]

    def _spans_of(self, name: str) -> _Spans:
        following = "SELECT card, start FROM audit WHERE card > ? ORDER BY card, start LIMIT 1"
        spans, card = {}, b""
        with self._reading(name) as connection:
            # A crash of release 0.1.0 could leave a blank file.
            if connection.execute("PRAGMA user_version").fetchone()[0]:
                while row := connection.execute(following, [card]).fetchone():
                    card, query = row[0], "SELECT max(start) FROM audit WHERE card = ?"
                    spans[card] = row[1], connection.execute(query, [card]).fetchone()[0]
        return spans

    @contextmanager
    def _reading(self, name: str) -> Iterator[sqlite3.Connection]:
        try:
            with closing(open_reader(self.folder / name)) as connection:
                connection.execute("PRAGMA busy_timeout = 5000")
                yield connection
        except sqlite3.Error as error:
            raise UnavailableError(f"cannot read the archive {name}: {error}") from None


def named_in(connection: Connection) -> set[str]:
    """The archives to which a controller's database has moved records."""
    return {name for (name,) in connection.execute("SELECT name FROM archives")}


def _open_checked(path: Path) -> sqlite3.Connection:
    return open_checked(path, _VERSION, _APPLICATION_ID)
