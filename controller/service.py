"""A running controller."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from cardhive.controller.audit.export import Exporter
from cardhive.controller.audit.keeper import CHECKPOINT_SECONDS, AuditKeeper
from cardhive.controller.audit.store import AuditStore
from cardhive.controller.cluster.peers import Peers
from cardhive.controller.cluster.report import Report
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
from cardhive.host.location import Location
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
    exporter: Exporter
    peers: Peers

    @property
    def transcript(self) -> Transcript:
        return self.pool.transcript


@asynccontextmanager
async def run_controller(
    location: Location,
    transcript: Transcript,
    links: Sequence[CardLink],
    *,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    folder: Path = Path(),
    name: str | None = None,
) -> AsyncIterator[Controller]:
    """On entry every card has been tried once. Those that failed keep being tried.

    On PostgreSQL, archives go to `folder`, and the other controllers know this one by `name`.
    """
    async with AsyncExitStack() as stack:
        database = await open_database(location)
        stack.push_async_callback(database.close)
        peers = Peers(database, name)
        await stack.enter_async_context(peers.joined())
        hive_store = HiveStore(database, peers)
        pool = Pool(links, await transcript_at_start(hive_store, transcript))
        roll = await Roll.open(database, peers, transcript.manifest.fingerprint)
        contexts = Contexts(database, peers, pool, roll)
        folder = location.parent if isinstance(location, Path) else folder
        audit = AuditKeeper(AuditStore(database, peers, folder), pool, checkpoint_seconds)
        credits = CreditKeeper(await Books.open(database, peers), peers, pool, roll)
        objects = Objects(ObjectStore(database), pool, credits)
        resealer = Resealer(hive_store, peers, pool, contexts, objects)
        hive = HiveKeeper(hive_store, peers, pool, resealer, credits, audit)
        holds, limits = Holds(database, peers, pool, credits, audit), Limits(database)
        await asyncio.gather(holds.refresh(), limits.refresh())
        counts = Counts()
        await stack.enter_async_context(pool.running(hive.rollout, audit, credits, counts))
        stack.push_async_callback(_park, credits, audit, asyncio.create_task(audit.run()))
        stack.push_async_callback(_stop, asyncio.create_task(hive.run()))
        stack.push_async_callback(_stop, asyncio.create_task(credits.sharing.run()))
        peers.report = lambda: Report(pool.cards, credits.ledger.balances)
        await peers.renew()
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
            CreditDesk(credits, peers, pool, roll),
            holds,
            limits,
            history,
            Log(database),
            Accounts(database),
            Sessions(database),
            database,
            counts,
            Exporter(audit, peers, pool),
            peers,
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
