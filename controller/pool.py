"""The cards at work: a thin asynchronous shell around the scheduler."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar, cast

from cardhive.controller.scheduler import Assignment, Job, Scheduler, Work
from cardhive.controller.tickets import Ticket
from cardhive.controller.work import CardRequest
from cardhive.controller.worker import Worker
from cardhive.protocol.batch import Answer
from cardhive.protocol.card import Card, Identity
from cardhive.protocol.codes import Operation
from cardhive.protocol.errors import UnavailableError
from cardhive.protocol.link import CardLink, LinkError
from cardhive.protocol.messages import CardInfo, CardState
from cardhive.protocol.transcript import Transcript

_Result = TypeVar("_Result")

_WAIT_SECONDS = {Work.QUICK: 20, Work.SINGLE: 20, Work.SLOW: 150}
# How long a request waits when no card is ready: enough for one to come back from a reset.
_GRACE_SECONDS = 3
# A request that makes cards fail must not be tried on one after another.
_MAX_FAULTS = 2
_WORK = {
    Operation.RESYNC: Work.SLOW,
    Operation.GENERATE_KEY: Work.SLOW,
    Operation.CREATE_TOKEN: Work.SINGLE,
    Operation.SIGN: Work.SINGLE,
    Operation.PUBLIC_KEY: Work.SINGLE,
}


class Pool:
    def __init__(self, links: Sequence[CardLink], transcript: Transcript) -> None:
        self._transcript = transcript
        self._scheduler: Scheduler[Ticket] = Scheduler()
        self._workers = [Worker(link, self) for link in links]
        self._ready: dict[bytes, Worker] = {}
        self._loop = asyncio.get_running_loop()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(worker.run()) for worker in self._workers]
        try:
            for worker in self._workers:
                await worker.checked.wait()
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    @property
    def cards(self) -> list[CardInfo]:
        return [worker.info for worker in self._workers]

    @property
    def backlog(self) -> int:
        return self._scheduler.backlog

    async def execute(self, request: CardRequest) -> Answer | int:
        caller, operation = request.caller, request.request.operation
        key = request.head if operation.uses_warm_key else None
        kind = _WORK.get(operation, Work.QUICK)
        job = Job(caller.tenant, caller.sealed, kind, Ticket(request), key)
        return cast(Answer | int, await self._run(job))

    async def on_any_card(
        self, tenant: Hashable, command: Callable[[Card], Awaitable[_Result]]
    ) -> _Result:
        return cast(_Result, await self._run(Job(tenant, None, Work.SINGLE, Ticket(command))))

    async def _run(self, job: Job[Ticket]) -> Any:
        ticket, now = job.payload, self._loop.time()
        ticket.deadline = now + _WAIT_SECONDS[job.work]
        self._start(self._scheduler.submit(job, now))
        try:
            while not (await asyncio.wait([ticket.result], timeout=_GRACE_SECONDS))[0]:
                if not self._ready and self._scheduler.cancel(job):
                    raise UnavailableError("no card is ready")
                if self._loop.time() > ticket.deadline and self._scheduler.cancel(job):
                    raise UnavailableError("no card took the request in time")
            return ticket.result.result()
        finally:
            ticket.result.cancel()
            self._scheduler.cancel(job)

    def _start(self, turns: Iterable[Assignment[Ticket]]) -> None:
        for turn in turns:
            cast(Worker, turn.card).assign(turn)

    # The rest is for workers.

    def standing_of(self, identity: Identity) -> CardState:
        if identity.fingerprint is None:
            return "blank"
        ours = identity.fingerprint == self._transcript.manifest.fingerprint
        return "ready" if ours and identity.keys.id in self._transcript.members else "foreign"

    def enter(self, worker: Worker, slots: int) -> None:
        assert worker.identity
        if other := self._ready.get(worker.identity.keys.id):
            raise LinkError(f"this card was last seen in {other.card.link.name}")
        self._start(self._scheduler.add_card(worker, slots, self._loop.time()))
        self._ready[worker.identity.keys.id] = worker

    def reserve(self, worker: Worker) -> None:
        self._start(self._scheduler.reserve(worker, self._loop.time()))

    def finish(self, worker: Worker, *, context_warm: bool, key_warm: bool) -> None:
        now = self._loop.time()
        self._start(
            self._scheduler.finish(worker, now, context_warm=context_warm, key_warm=key_warm)
        )

    def leave(self, worker: Worker, unfinished: list[Job[Ticket]], *, faulted: bool) -> None:
        now = self._loop.time()
        self._ready = {card: other for card, other in self._ready.items() if other is not worker}
        self._start(self._scheduler.remove_card(worker, now))
        for job in unfinished:
            ticket = job.payload
            ticket.faults += faulted
            if ticket.faults > _MAX_FAULTS or now > ticket.deadline:
                ticket.fail(UnavailableError("every card that took the request failed"))
        waiting = [job for job in unfinished if not job.payload.result.done()]
        self._start(self._scheduler.retry(waiting, now))
