"""A running controller."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cardhive.controller.audit.archiver import Archiver
from cardhive.controller.audit.archives import Archives
from cardhive.controller.audit.export import Exporter
from cardhive.controller.audit.gaps import GapCounter
from cardhive.controller.audit.journal import Journal
from cardhive.controller.audit.recorder import CHECKPOINT_SECONDS, AuditRecorder
from cardhive.controller.audit.store import AuditStore
from cardhive.controller.audit.summaries import SummaryStore
from cardhive.controller.cards.counts import Counts
from cardhive.controller.cards.pool import Pool
from cardhive.controller.cards.roster import Roster
from cardhive.controller.cards.worker import WorkerServices
from cardhive.controller.cluster.peers import Peers
from cardhive.controller.cluster.report import PeerReport
from cardhive.controller.credits.balancer import CreditBalancer
from cardhive.controller.credits.evacuation import CreditEvacuator
from cardhive.controller.credits.grants import GrantService
from cardhive.controller.credits.metering import Metering
from cardhive.controller.credits.sharing import Sharing
from cardhive.controller.credits.store import CreditStore
from cardhive.controller.hive.record import HiveRecord
from cardhive.controller.hive.resealer import Resealer
from cardhive.controller.hive.store import HiveStore
from cardhive.controller.lifecycle.follower import transcript_at_start
from cardhive.controller.lifecycle.holds import Holds
from cardhive.controller.lifecycle.owner import CardLifecycle
from cardhive.controller.lifecycle.roster import MutableRoster
from cardhive.controller.operators.accounts import Accounts
from cardhive.controller.operators.history import LoadHistory
from cardhive.controller.operators.log import Log
from cardhive.controller.operators.sessions import OperatorSessions
from cardhive.controller.requests import RequestService
from cardhive.controller.schema import open_database
from cardhive.controller.store import ObjectStore
from cardhive.controller.tenants.contexts import Contexts
from cardhive.controller.tenants.limits import Limits
from cardhive.controller.tenants.registry import TenantRegistry
from cardhive.controller.tenants.reissues import ReissueRation
from cardhive.controller.upkeep import upkeep
from cardhive.controller.wear.fleet import Wear
from cardhive.controller.wear.rations import DEFAULT_ENDURANCE, Endurance
from cardhive.controller.wear.report import with_wear
from cardhive.host.db.database import Database
from cardhive.host.db.location import Location
from cardhive.protocol.errors import CardhiveError
from cardhive.protocol.link import CardLink
from cardhive.protocol.transcript import Transcript

_log = logging.getLogger(__name__)

_PARKING_SECONDS = 30


@dataclass(frozen=True)
class Controller:
    """The parts, for assembling the app and for tests. Each part is given only what it uses."""

    roster: Roster
    lifecycle: CardLifecycle
    pool: Pool
    tenants: TenantRegistry
    contexts: Contexts
    objects: RequestService
    audit: AuditRecorder
    credits: CreditBalancer
    sharing: Sharing
    metering: Metering
    grants: GrantService
    limits: Limits
    history: LoadHistory
    log: Log
    accounts: Accounts
    sessions: OperatorSessions
    database: Database
    counts: Counts
    exporter: Exporter
    archiver: Archiver
    summaries: SummaryStore
    peers: Peers
    wear: Wear

    @property
    def transcript(self) -> Transcript:
        return self.roster.transcript

    @property
    def holds(self) -> Holds:
        return self.lifecycle.holds


@asynccontextmanager
async def run_controller(
    location: Location,
    transcript: Transcript,
    links: Sequence[CardLink],
    *,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    folder: Path = Path(),
    name: str | None = None,
    endurance: Endurance = DEFAULT_ENDURANCE,
) -> AsyncIterator[Controller]:
    """On entry every card has been tried once. Those that failed keep being tried.

    On PostgreSQL, the audit's files go to `folder`, and other controllers know this one by `name`.
    """
    async with AsyncExitStack() as stack:
        database = await open_database(location)
        stack.push_async_callback(database.close)
        peers = Peers(database, name)
        await stack.enter_async_context(peers.joined())
        record, hive_store = HiveRecord(database, peers), HiveStore(database, peers)
        roster = MutableRoster(await transcript_at_start(record, hive_store, transcript))
        wear = Wear(database, endurance)
        await stack.enter_async_context(wear.running())
        pool, counts = Pool(links, roster), Counts()
        registry = await TenantRegistry.open(database, peers, transcript.manifest.fingerprint)
        contexts, limits = Contexts(database, peers, roster, pool, registry, wear), Limits(database)
        archives = Archives(location.parent if isinstance(location, Path) else folder)
        archiver = Archiver(database, peers, archives)
        journal = await stack.enter_async_context(Journal.open(folder)) if peers.shared else None
        audit_store = AuditStore(database, peers, archives, journal)
        await audit_store.catch_up()
        gaps = GapCounter(database, audit_store, roster)
        audit = AuditRecorder(audit_store, gaps, roster, pool, checkpoint_seconds)

        credit_store = await CreditStore.open(database, peers)
        balancer = CreditBalancer(
            database, credit_store, peers, pool, registry, counts.traffic, wear
        )
        sharing = Sharing(balancer, peers)
        metering = Metering(balancer, sharing, peers, roster, pool, registry)
        evacuator = CreditEvacuator(balancer, sharing, registry)

        reissues = ReissueRation(pool, wear, registry)
        requests = RequestService(ObjectStore(database), pool, metering, reissues)
        resealer = Resealer(hive_store, peers, roster, pool, contexts, requests)
        lifecycle = CardLifecycle(
            roster, record, database, peers, pool, resealer, balancer, evacuator, audit, wear
        )
        await asyncio.gather(
            lifecycle.holds.refresh(), limits.refresh(), balancer.holdings.refresh()
        )

        services = WorkerServices(audit, metering, counts, lifecycle, wear)
        await stack.enter_async_context(pool.running(services))
        timer = asyncio.create_task(audit.run())
        stack.push_async_callback(_park, balancer, sharing, evacuator, audit, timer)
        stack.push_async_callback(_stop, asyncio.create_task(lifecycle.follower.run()))
        stack.push_async_callback(_stop, asyncio.create_task(sharing.run()))
        stack.push_async_callback(_stop, asyncio.create_task(requests.eraser.run()))
        stack.push_async_callback(_stop, asyncio.create_task(requests.store.deleted.run()))
        stack.push_async_callback(_stop, asyncio.create_task(archiver.run()))
        peers.report = lambda: PeerReport(
            [with_wear(it, wear, registry.name_of) for it in pool.cards], balancer.ledger.balances
        )
        await peers.renew()
        await stack.enter_async_context(gaps.running())
        history = LoadHistory(pool)
        await stack.enter_async_context(upkeep(lifecycle.holds, limits, balancer.holdings, history))
        yield Controller(
            roster=roster,
            lifecycle=lifecycle,
            pool=pool,
            tenants=registry,
            contexts=contexts,
            objects=requests,
            audit=audit,
            credits=balancer,
            sharing=sharing,
            metering=metering,
            grants=GrantService(balancer, sharing, peers, roster, pool, registry),
            limits=limits,
            history=history,
            log=Log(database),
            accounts=Accounts(database),
            sessions=OperatorSessions(database),
            database=database,
            counts=counts,
            exporter=Exporter(audit, peers, roster, pool),
            archiver=archiver,
            summaries=SummaryStore(database, transcript.manifest.fingerprint),
            peers=peers,
            wear=wear,
        )


async def _park(
    balancer: CreditBalancer,
    sharing: Sharing,
    evacuator: CreditEvacuator,
    audit: AuditRecorder,
    timer: asyncio.Task[None],
) -> None:
    """A clean shutdown loses no credit, and leaves no gap in the audit trail."""
    try:
        async with asyncio.timeout(_PARKING_SECONDS):
            await asyncio.gather(balancer.stop(), sharing.finish(), evacuator.finish())
            await audit.park()
            with suppress(CardhiveError):
                await balancer.holdings.refresh()
    except TimeoutError:
        _log.warning("some cards were not parked within %d s", _PARKING_SECONDS)
    finally:
        await _stop(timer)


async def _stop(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
