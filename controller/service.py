"""A running controller."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from cardhive.controller.audit.keeper import CHECKPOINT_SECONDS, AuditKeeper
from cardhive.controller.audit.store import AuditStore
from cardhive.controller.contexts import Contexts
from cardhive.controller.counts import Counts
from cardhive.controller.credits.books import Books
from cardhive.controller.credits.desk import CreditDesk
from cardhive.controller.credits.keeper import CreditKeeper
from cardhive.controller.hive.keeper import HiveKeeper, transcript_at_start
from cardhive.controller.hive.resealer import Resealer
from cardhive.controller.hive.store import HiveStore
from cardhive.controller.objects import Objects
from cardhive.controller.operators.accounts import Accounts
from cardhive.controller.operators.history import History
from cardhive.controller.operators.holds import Holds
from cardhive.controller.operators.limits import Limits
from cardhive.controller.operators.log import Log
from cardhive.controller.operators.sessions import Sessions
from cardhive.controller.operators.upkeep import upkeep
from cardhive.controller.pool import Pool
from cardhive.controller.roll import Roll
from cardhive.controller.schema import open_database
from cardhive.controller.store import ObjectStore
from cardhive.host.database import Database
from cardhive.protocol.link import CardLink
from cardhive.protocol.transcript import Transcript

_log = logging.getLogger(__name__)

_PARKING_SECONDS = 30


@dataclass(frozen=True)
class Controller:
    hive: HiveKeeper
    pool: Pool
    tenants: Roll
    contexts: Contexts
    objects: Objects
    audit: AuditKeeper
    credits: CreditKeeper
    desk: CreditDesk
    holds: Holds
    limits: Limits
    history: History
    log: Log
    accounts: Accounts
    sessions: Sessions
    database: Database
    counts: Counts

    @property
    def transcript(self) -> Transcript:
        return self.pool.transcript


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
        hive_store = HiveStore(database)
        pool = Pool(links, await transcript_at_start(hive_store, transcript))
        roll = await Roll.open(database, transcript.manifest.fingerprint)
        contexts = Contexts(database, pool, roll)
        audit = AuditKeeper(AuditStore(database), pool, checkpoint_seconds)
        credits = CreditKeeper(await Books.open(database), pool, roll)
        objects = Objects(ObjectStore(database), pool, credits)
        resealer = Resealer(hive_store, pool, contexts, objects)
        hive = HiveKeeper(hive_store, pool, resealer, credits, audit)
        holds, limits = Holds(database, pool, credits, audit), Limits(database)
        await asyncio.gather(holds.refresh(), limits.refresh())
        counts = Counts()
        await stack.enter_async_context(pool.running(hive.rollout, audit, credits, counts))
        stack.push_async_callback(_park, credits, audit, asyncio.create_task(audit.run()))
        stack.push_async_callback(_stop, asyncio.create_task(hive.run()))
        history = History(pool)
        await stack.enter_async_context(upkeep(holds, limits, history))
        yield Controller(
            hive,
            pool,
            roll,
            contexts,
            objects,
            audit,
            credits,
            CreditDesk(credits, pool, roll),
            holds,
            limits,
            history,
            Log(database),
            Accounts(database),
            Sessions(database),
            database,
            counts,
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
        await _stop(timer)


async def _stop(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
