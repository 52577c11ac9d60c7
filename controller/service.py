"""A running controller."""

import sqlite3
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from cardhive.controller.objects import Objects
from cardhive.controller.pool import Pool
from cardhive.controller.schema import open_database
from cardhive.controller.store import ObjectStore
from cardhive.controller.tenants import Tenants
from cardhive.protocol.errors import ConflictError
from cardhive.protocol.link import CardLink
from cardhive.protocol.transcript import Transcript


@dataclass(frozen=True)
class Controller:
    transcript: Transcript
    pool: Pool
    tenants: Tenants
    objects: Objects


@asynccontextmanager
async def run_controller(
    database_path: Path, transcript: Transcript, links: Sequence[CardLink]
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
        await stack.enter_async_context(pool.running())
        tenants = Tenants(database, pool, transcript.manifest)
        yield Controller(transcript, pool, tenants, Objects(ObjectStore(database), pool))


def _pin(connection: sqlite3.Connection, fingerprint: bytes) -> bytes:
    if row := connection.execute("SELECT fingerprint FROM hive").fetchone():
        return bytes(row[0])
    connection.execute("INSERT INTO hive VALUES (?)", [fingerprint])
    return fingerprint
