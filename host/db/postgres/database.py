"""A schema on a PostgreSQL server, which processes on several hosts may share."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, Self, TypeVar

from psycopg.errors import ReadOnlySqlTransaction

from cardhive.host.db.database import Connection, Database
from cardhive.host.db.location import Postgres
from cardhive.host.db.postgres.connecting import connect, lock_number, reach, require_primary
from cardhive.host.db.postgres.dialect import PortableConnection, Session
from cardhive.host.db.postgres.lineage import (
    LINEAGE_TABLE,
    Lineage,
    declare_whole,
    is_in_doubt,
    timeline_of,
)
from cardhive.host.db.postgres.locks import AdvisoryLocks, SharedLocks
from cardhive.host.db.postgres.pool import ConnectionPool
from cardhive.host.db.postgres.poolers import require_own_session
from cardhive.host.db.postgres.schema import begin_write, explaining_refusals, migrate, transaction
from cardhive.host.db.scans import Scans
from cardhive.host.queues import KeyedLocks
from cardhive.protocol.errors import UnavailableError

T = TypeVar("T")

_CONNECTIONS = 8
_MIGRATION_SECONDS = 3600
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"


class PostgresDatabase(Database):
    location: Postgres

    def __init__(self, location: Postgres, busy_timeout_seconds: float) -> None:
        self.location = location
        self._sessions = ConnectionPool(
            partial(connect, location, busy_timeout_seconds), _CONNECTIONS
        )
        self._locks = AdvisoryLocks(partial(connect, location, busy_timeout_seconds))
        self._scans = Scans()
        self._lineage: Lineage | None = None

    @classmethod
    async def connect(
        cls,
        location: Postgres,
        migrations: Sequence[str],
        application_id: int,
        create: bool,
        busy_timeout_seconds: float,
        cure_for_loss: str | None,
    ) -> Self:
        def prepare(session: Session) -> None:
            with explaining_refusals(location), transaction(session, begin_write(location)):
                migrate(session, location, migrations, application_id, create)
                if cure_for_loss:
                    session.execute(LINEAGE_TABLE)

        probe = ConnectionPool(partial(reach, location), 1)
        try:
            await probe.run(partial(require_own_session, location))
        finally:
            await probe.close()
        database = cls(location, busy_timeout_seconds)
        try:
            await database._sessions.run(prepare, _MIGRATION_SECONDS)
        except BaseException:
            await database.close()
            raise
        if cure_for_loss:
            database._lineage = Lineage(location, cure_for_loss)
        return database

    async def read(self, function: Callable[[Connection], T]) -> T:
        return await self._call(partial(_run, function, _BEGIN_READ))

    async def scan(self, function: Callable[[Connection], T]) -> T:
        return await self._scans.run(partial(self.read, function))

    async def lookup(self, query: str, *key: object) -> tuple[Any, ...] | None:
        rows = await self._call(partial(_look_up, query, key))
        return rows[0] if rows else None

    async def write(self, function: Callable[[Connection], T], *, about: Hashable = None) -> T:
        return await self._call(partial(_run, function, begin_write(self.location, about)))

    async def change(self, query: str, *values: object) -> int:
        return await self._call(partial(_change, query, values))

    async def timeline(self) -> int:
        return await self._sessions.run(timeline_of)

    async def is_in_doubt(self) -> bool:
        def look(session: Session) -> bool:
            with transaction(session, begin_write(self.location)):
                session.execute(LINEAGE_TABLE)
                return is_in_doubt(session)

        return await self._sessions.run(look)

    async def declare_whole(self, timeline: int) -> None:
        def declare(session: Session) -> None:
            with transaction(session, begin_write(self.location)):
                if timeline_of(session) != timeline:
                    raise UnavailableError("a standby was promoted meanwhile: run this again")
                session.execute(LINEAGE_TABLE)
                declare_whole(session)

        await self._sessions.run(declare)

    def locks(self, name: str, max_waiting: int) -> KeyedLocks:
        return SharedLocks(
            self._locks, lambda key: lock_number(self.location, (name, key)), max_waiting
        )

    async def close(self) -> None:
        await self._locks.close()
        await self._sessions.close()

    async def _call(self, function: Callable[[Session], T]) -> T:
        def guarded(session: Session) -> T:
            if self._lineage:
                self._lineage.require_whole(session)
            return function(session)

        return await self._sessions.run(guarded)


def _look_up(query: str, key: Sequence[object], session: Session) -> list[Any]:
    rows = PortableConnection(session).execute(query, key).fetchall()
    require_primary(session)
    return rows


def _change(query: str, values: Sequence[object], session: Session) -> int:
    try:
        return PortableConnection(session).execute(query, values).rowcount
    except ReadOnlySqlTransaction:
        require_primary(session)
        raise


def _run(function: Callable[[Connection], T], begin: str, session: Session) -> T:
    with transaction(session, begin):
        return function(PortableConnection(session))
