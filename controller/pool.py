"""The cards at work: a thin asynchronous shell around the scheduler."""

import asyncio
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Hashable,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager, suppress
from typing import Any, Protocol, TypeVar, cast

from cardhive.controller.rations import Rations
from cardhive.controller.routes import Route, Routes, route_of
from cardhive.controller.scheduler import Assignment, Job, Scheduler, Tally, Work
from cardhive.controller.tickets import Ticket, WithdrawnError
from cardhive.controller.work import CardRequest
from cardhive.controller.worker import Worker
from cardhive.protocol.batch import Answer
from cardhive.protocol.card import Card, Identity
from cardhive.protocol.codes import Operation, Status
from cardhive.protocol.credits import Account
from cardhive.protocol.errors import CardhiveError, UnavailableError
from cardhive.protocol.link import CardLink, LinkError
from cardhive.protocol.messages import CardInfo, CardState
from cardhive.protocol.transcript import Transcript

_Result = TypeVar("_Result")

_WAIT_SECONDS = {Work.QUICK: 20, Work.SINGLE: 20, Work.SLOW: 150}
# How long a request waits when no card is ready: enough for one to come back from a reset.
GRACE_SECONDS = 3
# A request that makes cards fail must not be tried on one after another.
_MAX_FAULTS = 2
# What a card says of a blob under hive keys that it has not got yet.
_UNOPENED = (Status.BAD_CONTEXT, Status.BAD_BLOB, Status.KEY_COLD)
# The type of key that a client announces may be false, so it earns no quicker turn.
_SLOW = (Operation.RESYNC, Operation.GENERATE_KEY, Operation.RESCALE)


def _kind_of(operation: Operation) -> Work:
    if operation in _SLOW:
        return Work.SLOW
    return Work.SINGLE if operation.is_long else Work.QUICK


class Observer(Protocol):
    """Follows what cards do. Each call comes within the card's own turn."""

    async def attach(self, card_id: bytes, card: Card) -> None: ...

    def detach(self, card_id: bytes) -> None: ...

    def observe(
        self, card_id: bytes, batch: Sequence[CardRequest], answers: Sequence[Answer | int]
    ) -> None: ...


class Pool:
    def __init__(self, links: Sequence[CardLink], transcript: Transcript) -> None:
        self.transcript = transcript
        self.settled = asyncio.Event()
        """Clear while the cards change to another manifest."""
        self.settled.set()
        self.held: Mapping[bytes, CardState] = {}
        """The cards that may not come into service. `Holds` keeps it."""
        self._dismissed: set[bytes] = set()
        self._scheduler: Scheduler[Ticket] = Scheduler()
        self._first_links = links
        self._workers: dict[Worker, asyncio.Task[None]] = {}
        self._seated: dict[bytes, Worker] = {}
        self._ready: dict[bytes, Worker] = {}
        self._routes = Routes(self._ready, self._serve)
        self._observers: Sequence[Observer] = ()
        self._rations = Rations()
        self._loop = asyncio.get_running_loop()

    @asynccontextmanager
    async def running(self, *observers: Observer) -> AsyncIterator[None]:
        self._observers = observers
        for link in self._first_links:
            self.add(link)
        try:
            await self.all_checked()
            yield
        finally:
            for task in self._workers.values():
                task.cancel()
            await asyncio.gather(*self._workers.values(), return_exceptions=True)

    def add(self, link: CardLink) -> None:
        """Take on a link while the pool runs."""
        worker = Worker(link, self)
        self._workers[worker] = asyncio.create_task(worker.run())

    async def drop(self, link: CardLink) -> None:
        """Close a link for good. What its card was doing goes to the others."""
        worker = next(worker for worker in self._workers if worker.card.link is link)
        task = self._workers.pop(worker)
        task.cancel()
        worker.quarantine(LinkError("its reader is gone"))
        await asyncio.wait([task])

    async def all_checked(self) -> None:
        for worker in list(self._workers):
            await worker.checked.wait()

    @property
    def cards(self) -> list[CardInfo]:
        return [worker.info for worker in self._workers]

    @property
    def workers(self) -> list[Worker]:
        return list(self._workers)

    def warm_contexts_of(self, worker: Worker) -> int:
        return self._scheduler.warm_contexts_of(worker)

    @property
    def members(self) -> list[bytes]:
        """The hive's cards in service, wherever they are."""
        return self.transcript.active

    @property
    def ready(self) -> list[bytes]:
        return list(self._ready)

    @property
    def backlog(self) -> int:
        return self._scheduler.backlog

    @property
    def tally(self) -> Tally:
        return self._scheduler.tally

    async def execute(self, request: CardRequest) -> Answer | int:
        caller, operation = request.caller, request.request.operation
        key = request.head if operation.uses_warm_key else None
        kind, route = _kind_of(operation), route_of(request)
        while True:
            job = Job(caller.tenant, caller.sealed, kind, Ticket(request), key, route)
            if isinstance(route, Route):
                with self._routes.travelling(caller.tenant, route):
                    answer: Answer | int = await self._run(job)
            else:
                answer = await self._run(job)
            if self.settled.is_set() or answer not in _UNOPENED:
                return answer
            await self.settled.wait()

    async def on_any_card(
        self, tenant: Hashable, command: Callable[[Card], Awaitable[_Result]]
    ) -> _Result:
        await self.settled.wait()
        return cast(_Result, await self._run(Job(tenant, None, Work.SINGLE, Ticket(command))))

    async def on_card(
        self, card_id: bytes, command: Callable[[Card], Awaitable[_Result]]
    ) -> _Result:
        """Run a command in this card's next turn. It is never tried a second time."""
        if card_id not in self._ready:
            raise UnavailableError(f"card {card_id.hex()} is not ready")
        ticket = Ticket(command)
        self._ready[card_id].add_chore(ticket)
        return cast(_Result, await ticket.result)

    async def dismiss(self, card_id: bytes) -> None:
        self._dismissed.add(card_id)
        await self.withdraw(card_id, "retired")

    async def withdraw(self, card_id: bytes, state: CardState) -> None:
        """Take a card out of service until its next check, after the commands that wait for it."""

        async def leave(_card: Card) -> None:
            raise WithdrawnError(state)

        with suppress(UnavailableError):
            await self.on_card(card_id, leave)

    async def survey(
        self, tenant: bytes, ask: Callable[[bytes], Awaitable[_Result]]
    ) -> dict[bytes, _Result]:
        """Ask every ready card at once. Those that fail are left out."""
        self.ration(tenant)
        answers = {}

        async def gather(card_id: bytes) -> None:
            with suppress(CardhiveError):
                answers[card_id] = await ask(card_id)

        await asyncio.gather(*map(gather, self._ready))
        return answers

    def ration(self, tenant: bytes) -> None:
        self._rations.take(tenant, self._loop.time())

    def serve(self, account: Account, purses: Mapping[bytes, int]) -> None:
        """Send an account's requests to these cards, each with its purse's index."""
        routes = self._routes.fund(account, purses)
        for route in [] if purses else routes:
            for job in self._scheduler.waiting_for(route):
                self._scheduler.cancel(job)
                job.payload.succeed(Status.NO_CREDIT)

    def able_for(self, request: CardRequest) -> list[bytes]:
        """The ready cards that could take the request, if they had the credits for it."""
        route = Route(None, request.key_type, request.avoid)
        return [worker.card_id for worker in self._routes.cards_on(route)]

    def _serve(self, route: Hashable, workers: list[Worker]) -> None:
        self._start(self._scheduler.serve(route, workers, self._loop.time()))

    async def _run(self, job: Job[Ticket]) -> Any:
        ticket, now = job.payload, self._loop.time()
        ticket.deadline = now + _WAIT_SECONDS[job.work]
        self._start(self._scheduler.submit(job, now))
        self._watch_later(job)
        try:
            return await ticket.result
        finally:
            ticket.watch.cancel()
            self._scheduler.cancel(job)

    def _watch_later(self, job: Job[Ticket]) -> None:
        job.payload.watch = self._loop.call_later(GRACE_SECONDS, self._watch, job)

    def _watch(self, job: Job[Ticket]) -> None:
        """Gives up on a job that still waits, once it has no hope of a card."""
        if not self._ready and self._scheduler.cancel(job):
            job.payload.fail(UnavailableError("no card is ready"))
        elif (dead_end := self._routes.dead_end(job.account)) and self._scheduler.cancel(job):
            job.payload.fail(dead_end)
        elif self._loop.time() > job.payload.deadline and self._scheduler.cancel(job):
            job.payload.fail(UnavailableError("no card took the request in time"))
        else:
            self._watch_later(job)

    def _start(self, turns: Iterable[Assignment[Ticket]]) -> None:
        for turn in turns:
            cast(Worker, turn.card).assign(turn)

    # The rest is for workers.

    def standing_of(self, identity: Identity) -> CardState:
        if identity.fingerprint is None:
            return "blank"
        member = self.transcript.members.get(identity.keys.id)
        if member is None or identity.fingerprint != self.transcript.manifest.fingerprint:
            return "foreign"
        if member.retired or identity.keys.id in self._dismissed:
            return "retired"
        return self.held.get(identity.keys.id, "ready")

    async def enter(self, worker: Worker, slots: int) -> None:
        card_id = worker.card_id
        if (other := self._seated.setdefault(card_id, worker)) is not worker:
            raise LinkError(f"this card was last seen in {other.card.link.name}")
        for observer in self._observers:
            await observer.attach(card_id, worker.card)
        self._start(self._scheduler.add_card(worker, slots, self._loop.time()))
        self._ready[card_id] = worker
        self._routes.welcome(card_id)

    def purse_for(self, worker: Worker, request: CardRequest) -> int:
        return self._routes.purse_on(worker.card_id, request.account)

    def report(
        self, worker: Worker, batch: Sequence[CardRequest], answers: Sequence[Answer | int]
    ) -> None:
        for observer in self._observers:
            observer.observe(worker.card_id, batch, answers)

    def reserve(self, worker: Worker) -> None:
        self._start(self._scheduler.reserve(worker, self._loop.time()))

    def finish(self, worker: Worker, *, context_warm: bool, key_warm: bool) -> None:
        now = self._loop.time()
        self._start(
            self._scheduler.finish(worker, now, context_warm=context_warm, key_warm=key_warm)
        )

    def leave(self, worker: Worker, unfinished: list[Job[Ticket]], *, faulted: bool) -> None:
        now = self._loop.time()
        card_id = worker.card_id if worker in self._seated.values() else b""
        self._seated.pop(card_id, None)
        was_ready = self._ready.pop(card_id, None)
        self._start(self._scheduler.remove_card(worker, now))
        for job in unfinished:
            ticket = job.payload
            ticket.faults += faulted
            if ticket.faults > _MAX_FAULTS or now > ticket.deadline:
                ticket.fail(UnavailableError("every card that took the request failed"))
        waiting = [job for job in unfinished if not job.payload.result.done()]
        self._start(self._scheduler.retry(waiting, now))
        if was_ready:
            for observer in self._observers:
                observer.detach(card_id)
