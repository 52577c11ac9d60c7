"""A running controller."""

import asyncio
import logging
import sqlite3
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from cardhive.controller.audit.keeper import CHECKPOINT_SECONDS, AuditKeeper
from cardhive.controller.audit.store import AuditStore
from cardhive.controller.contexts import Contexts
from cardhive.controller.credits.books import Books
from cardhive.controller.credits.desk import CreditDesk
from cardhive.controller.credits.keeper import CreditKeeper
from cardhive.controller.objects import Objects
from cardhive.controller.pool import Pool
from cardhive.controller.roll import Roll
from cardhive.controller.schema import open_database
from cardhive.controller.store import ObjectStore
from cardhive.protocol.errors import ConflictError
from cardhive.protocol.link import CardLink
from cardhive.protocol.transcript import Transcript

_log = logging.getLogger(__name__)

_PARKING_SECONDS = 30


@dataclass(frozen=True)
class Controller:
    transcript: Transcript
    pool: Pool
    tenants: Roll
    contexts: Contexts
    objects: Objects
    audit: AuditKeeper
    credits: CreditKeeper
    desk: CreditDesk


@asynccontextmanager
async def run_controller(
    database_path: Path,
    transcript: Transcript,
    links: Sequence[CardLink],
    *,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
) -> AsyncIterator[Controller]:
    """On entry every card has been tried once. Those that failed keep being tried."""
    async with AsyncExitStack() as stack:
        database = await open_database(database_path)
        stack.push_async_callback(database.close)
        fingerprint = transcript.manifest.fingerprint
        stored = await database.write(lambda connection: _pin(connection, fingerprint))
        if stored != fingerprint:
            raise ConflictError(
                f"{database_path} belongs to the hive with fingerprint {stored.hex()}, "
                f"and the transcript to {fingerprint.hex()}"
            )
        pool = Pool(links, transcript)
        roll = await Roll.open(database, fingerprint)
        audit = AuditKeeper(AuditStore(database), pool, checkpoint_seconds)
        credits = CreditKeeper(await Books.open(database), pool, roll)
        await stack.enter_async_context(pool.running(audit, credits))
        stack.push_async_callback(_park, credits, audit, asyncio.create_task(audit.run()))
        yield Controller(
            transcript,
            pool,
            roll,
            Contexts(database, pool, roll, transcript.manifest),
            Objects(ObjectStore(database), credits),
            audit,
            credits,
            CreditDesk(credits, pool, roll),
        )


async def _park(credits: CreditKeeper, audit: AuditKeeper, timer: asyncio.Task[None]) -> None:
    """A clean shutdown loses no credit, and leaves no gap in the audit trail."""
    try:
        async with asyncio.timeout(_PARKING_SECONDS):
            await credits.stop()
            await audit.park()
    except TimeoutError:
        _log.warning("some cards were not parked within %d s", _PARKING_SECONDS)
    finally:
        timer.cancel()
        await asyncio.wait([timer])


def _pin(connection: sqlite3.Connection, fingerprint: bytes) -> bytes:
    if row := connection.execute("SELECT fingerprint FROM hive").fetchone():
        return bytes(row[0])
    connection.execute("INSERT INTO hive VALUES (?)", [fingerprint])
    return fingerprint
