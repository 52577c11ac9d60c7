"""Following a promoted standby only if it has every commit, for rows that must never go back.

Each promotion begins a timeline. One row notes the last timeline that is known to be whole, and
whether commits waited for a standby on it. Nothing is read or written on any other.
"""

import math
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

import psycopg

from cardhive.host.db.location import Postgres
from cardhive.host.db.postgres.connecting import configure, each_host, reach, require_primary
from cardhive.host.db.postgres.dialect import Session
from cardhive.host.db.postgres.schema import begin_write, tables_of, transaction
from cardhive.protocol.errors import UnavailableError

LINEAGE_TABLE = """
    CREATE TABLE IF NOT EXISTS lineage (id BIGINT PRIMARY KEY, timeline BIGINT, waited BOOLEAN)
"""

_RECHECK_SECONDS = 1.0
_LOCK_SECONDS = 2.0
_TIMELINE = "SELECT ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::bigint"
_STANDING = f"""
    {_TIMELINE},
        current_setting('synchronous_standby_names') <> '',
        current_setting('default_transaction_read_only') = 'on',
        (SELECT timeline FROM lineage), (SELECT waited FROM lineage)
"""
_NOTE = b"""
    INSERT INTO lineage VALUES (1, $1, $2)
    ON CONFLICT (id) DO UPDATE SET timeline = excluded.timeline, waited = excluded.waited
"""
# A standby's rows lie where the primary's do, and name the same transactions.
_DIGEST = 'SELECT count(*), sum(hashtextextended(xmin::text || ctid::text, 0)) FROM "{}"'
_BOOKKEEPING = {"lineage", "pulse"}


class _Standing(NamedTuple):
    timeline: int
    waits: bool
    is_read_only: bool
    noted_timeline: int | None
    noted_waits: bool | None

    @property
    def is_in_doubt(self) -> bool:
        return self.noted_timeline not in (None, self.timeline)


class Lineage:
    """Its methods block, and several connections' threads may be in them at once."""

    def __init__(self, location: Postgres, cure: str) -> None:
        self._location = location
        self._cure = cure
        self._timelines: WeakKeyDictionary[Session, int] = WeakKeyDictionary()
        self._checked_at = -math.inf
        self._newest = 0
        self._waited = False
        self._lacking: int | None = None
        """A timeline that was compared already, and lacks commits."""

    def require_whole(self, session: Session) -> None:
        """A session's timeline never changes, but whether its commits wait may."""
        is_new = self._timelines.get(session) != self._newest
        if not is_new and time.monotonic() - self._checked_at < _RECHECK_SECONDS:
            return
        self._checked_at = time.monotonic()
        here = _standing(session)
        require_primary(session)
        if is_new:
            self._require_newest(here)
        if self._shows_loss(here):
            here = self._note_loss(session)
        if here.is_in_doubt:
            self._follow_promotion(session, here)
        elif (here.noted_timeline, here.noted_waits) != (here.timeline, here.waits):
            declare_whole(session)
        self._newest = self._timelines[session] = here.timeline
        self._waited = here.waits

    def _shows_loss(self, here: _Standing) -> bool:
        """A standby that was out of touch has an older note than this process has seen."""
        noted = here.noted_timeline or 0
        is_older = noted < self._newest or (
            noted == self._newest and bool(here.noted_waits) and not self._waited
        )
        return is_older and here.timeline > self._newest

    def _note_loss(self, session: Session) -> _Standing:
        """For the processes that have seen nothing."""
        with transaction(session, begin_write(self._location)):
            if self._shows_loss(_standing(session)):
                session.execute(_NOTE, [self._newest, False])
            return _standing(session)

    def _require_newest(self, here: _Standing) -> None:
        """A former primary may start again. If its commits wait for a standby, none ends."""
        others = () if here.waits else self._primaries()
        if here.timeline < self._newest or any(it.timeline > here.timeline for _, it in others):
            raise UnavailableError(
                "the database's former primary still takes writes: stop it, or make it read-only"
            )

    def _follow_promotion(self, session: Session, here: _Standing) -> None:
        is_whole = bool(here.noted_waits) and here.timeline > (here.noted_timeline or 0)
        former_rows = None
        for server, former in self._primaries() if self._lacking != here.timeline else ():
            if former.timeline != here.noted_timeline:
                continue
            # The standby may have been out of touch when commits stopped waiting for it.
            is_whole = is_whole and former.waits and bool(former.noted_waits)
            if not is_whole and former.is_read_only:
                # The lock waits for the writes that began before it became read-only.
                server.execute(begin_write(self._location).encode())
                former_rows = self._digest(server)
        with transaction(session, begin_write(self._location)):
            if _standing(session).noted_timeline == here.timeline:
                return  # Another connection was quicker.
            if former_rows is not None:
                is_whole = former_rows == self._digest(session)
                self._lacking = None if is_whole else here.timeline
            if not is_whole or self._lacking == here.timeline:
                raise UnavailableError(
                    f"the database's new primary may have missed commits: {self._cure}"
                )
            declare_whole(session)

    def _primaries(self) -> Iterator[tuple[Session, _Standing]]:
        """Of a URL's several hosts, those that answer and follow no other."""
        hosts = each_host(self._location)
        for host in hosts if len(hosts) > 1 else ():
            with suppress(UnavailableError), closing(reach(self._location, host)) as server:
                try:
                    configure(server, self._location, _LOCK_SECONDS)
                    standing = _standing(server)
                except psycopg.Error:  # A standby cannot name its timeline.
                    continue
                yield server, standing

    def _digest(self, session: Session) -> dict[str, object]:
        return {
            table: session.execute(_DIGEST.format(table).encode()).fetchall()
            for table in tables_of(session, self._location) - _BOOKKEEPING
        }


def declare_whole(session: Session) -> None:
    here = _standing(session)
    session.execute(_NOTE, [here.timeline, here.waits])


def is_in_doubt(session: Session) -> bool:
    return _standing(session).is_in_doubt


def timeline_of(session: Session) -> int:
    [(timeline,)] = session.execute(_TIMELINE)
    return int(timeline)


def _standing(session: Session) -> _Standing:
    [row] = session.execute(_STANDING)
    return _Standing(*row)
