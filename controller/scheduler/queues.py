"""The waiting jobs: one queue per tenant and kind of work, ranked by age."""

import heapq
from collections import OrderedDict, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import count, takewhile
from typing import Generic

from cardhive.controller.scheduler.jobs import Job, T, Warmth, Work


class Line(Generic[T]):
    """Jobs in arrival order, any of which can leave in constant time."""

    def __init__(self) -> None:
        self.jobs: OrderedDict[Job[T], None] = OrderedDict()

    @property
    def head(self) -> Job[T]:
        return next(iter(self.jobs))

    def add(self, job: Job[T]) -> None:
        is_newest = not self.jobs or next(reversed(self.jobs)).serial < job.serial
        self.jobs[job] = None
        if not is_newest:  # A retry, whose old place is at or near the front.
            older = list(takewhile(lambda other: other.serial < job.serial, self.jobs))
            for moved in (job, *reversed(older)):
                self.jobs.move_to_end(moved, last=False)


class Queue(Generic[T]):
    """One tenant's jobs of one kind, also lined up by the context and the key that they need."""

    def __init__(self, work: Work) -> None:
        self.work = work
        self.all: Line[T] = Line()
        self.needing: defaultdict[Warmth, Line[T]] = defaultdict(Line)
        self.not_before: float | None = None

    def __len__(self) -> int:
        return len(self.all.jobs)

    @property
    def rank(self) -> float:
        """When its oldest job arrived, or later if it was sent to the back. Lower goes first."""
        arrival = self.all.head.arrival
        return arrival if self.not_before is None else max(arrival, self.not_before)

    @property
    def place(self) -> tuple[float, int]:
        return self.rank, self.all.head.serial

    def rank_of(self, job: Job[T]) -> float:
        """A queue that is sent to the back takes all its jobs along, and keeps their spacing."""
        return self.rank + (job.arrival - self.all.head.arrival)

    def add(self, job: Job[T]) -> None:
        self.all.add(job)
        for warmth in job.warmths:
            self.needing[warmth].add(job)

    def remove(self, job: Job[T]) -> None:
        del self.all.jobs[job]
        for warmth in job.warmths:
            del self.needing[warmth].jobs[job]
            if not self.needing[warmth].jobs:
                del self.needing[warmth]


class Ranking(Generic[T]):
    """A heap of queues. A changed queue gets a new entry, and its old one is skipped later."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, int, Queue[T]]] = []
        self._current: dict[Queue[T], tuple[float, int, int, Queue[T]]] = {}
        self._tie_breakers = count()

    def first(self) -> Queue[T] | None:
        while self._heap:
            entry = self._heap[0]
            if self._current.get(entry[-1]) is entry:
                return entry[-1]
            heapq.heappop(self._heap)
        return None

    def update(self, queue: Queue[T]) -> None:
        if queue:
            entry = (*queue.place, next(self._tie_breakers), queue)
            self._current[queue] = entry
            heapq.heappush(self._heap, entry)
        else:
            del self._current[queue]
        if len(self._heap) > 2 * len(self._current) + 16:
            self._heap = sorted(self._current.values())


class Backlog(Generic[T]):
    """Every waiting job. It keeps nothing for a tenant that has none."""

    def __init__(self) -> None:
        self._tenants: dict[Hashable, dict[Work, Queue[T]]] = {}
        self._slow: Ranking[T] = Ranking()
        self._others: Ranking[T] = Ranking()
        self.size = 0
        self.slow_size = 0

    def __contains__(self, job: Job[T]) -> bool:
        queue = self._tenants.get(job.tenant, {}).get(job.work)
        return queue is not None and job in queue.all.jobs

    @property
    def tenants(self) -> int:
        return len(self._tenants)

    def size_of(self, tenant: Hashable) -> int:
        return sum(map(len, self._queues_of(tenant)))

    def queue_of(self, job: Job[T]) -> Queue[T]:
        return self._tenants[job.tenant][job.work]

    def oldest(self, *, with_slow: bool) -> Queue[T] | None:
        other, slow = self._others.first(), self._slow.first() if with_slow else None
        return slow if slow and (not other or slow.place < other.place) else other

    def first_needing(self, warmth: Warmth) -> Iterator[tuple[Queue[T], Job[T]]]:
        """From each queue, the oldest job that needs this context or key."""
        for queue in self._queues_of(warmth.tenant):
            if warmth in queue.needing:
                yield queue, queue.needing[warmth].head

    def add(self, job: Job[T]) -> None:
        queues = self._tenants.setdefault(job.tenant, {})
        if job.work not in queues:
            queues[job.work] = Queue(job.work)
        queue = queues[job.work]
        queue.add(job)
        self._count(job.work, 1)
        if queue.all.head is job:
            self._rerank(queue)

    def remove(self, job: Job[T]) -> None:
        queue = self.queue_of(job)
        was_head = queue.all.head is job
        queue.remove(job)
        self._count(job.work, -1)
        if was_head:
            self._rerank(queue)
        if not queue:
            del self._tenants[job.tenant][job.work]
            if not self._tenants[job.tenant]:
                del self._tenants[job.tenant]

    def hold_back(self, queue: Queue[T], not_before: float | None) -> None:
        """Rank a queue as if it had formed at `not_before`, or with None by its true age."""
        if queue and queue.not_before != not_before:
            queue.not_before = not_before
            self._rerank(queue)

    def _queues_of(self, tenant: Hashable) -> Iterable[Queue[T]]:
        return self._tenants[tenant].values() if tenant in self._tenants else ()

    def _count(self, work: Work, change: int) -> None:
        self.size += change
        if work is Work.SLOW:
            self.slow_size += change

    def _rerank(self, queue: Queue[T]) -> None:
        (self._slow if queue.work is Work.SLOW else self._others).update(queue)
