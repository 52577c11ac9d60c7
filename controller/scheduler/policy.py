"""The scheduling rules. Their numbers are those of docs/scheduler.md."""

import math
from collections.abc import Collection, Hashable, Iterable
from itertools import count, islice, takewhile
from typing import Generic

from cardhive.controller.scheduler.cards import Card
from cardhive.controller.scheduler.idle import CardIndex, IdleCards
from cardhive.controller.scheduler.jobs import Assignment, Job, T, Work
from cardhive.controller.scheduler.queues import Backlog, Queue
from cardhive.protocol.errors import (
    ConflictError,
    InvalidInputError,
    NotFoundError,
    OverloadedError,
)

PATIENCE_IN_WARM_CALLS = 3
MAX_BATCH = 8
LONG_QUEUE_PER_CARD = 2
MAX_BATCH_OF_LONG_QUEUE = 4
CARDS_PER_SLOW_JOB = 4
TENANT_BOUND_PER_CARD = 8
TENANT_BOUND_BASE = 32
MAX_RETRY_AFTER_SECONDS = 30

LEARNING_RATE = 1 / 8
# One stalled call may not pass for the new normal, nor a frozen clock pin the average at zero.
MAX_SAMPLE_IN_WARM_CALLS = 4
MIN_WARM_CALL_SECONDS = 1e-6


class Scheduler(Generic[T]):
    """Takes events, each with the time on a monotonic clock, and returns the turns to start.

    A card has one turn at a time, which the caller ends with `finish` or `remove_card`.
    """

    def __init__(self, warm_call_seconds: float = 0.09) -> None:
        if not 0 < warm_call_seconds < math.inf:
            raise InvalidInputError("a warm call must take a positive number of seconds")
        self._warm_call_seconds = warm_call_seconds
        self._cards: dict[Hashable, Card[T]] = {}
        self._idle: IdleCards[T] = IdleCards()
        self._serving: CardIndex[T] = CardIndex()
        self._backlog: Backlog[T] = Backlog()
        self._slow_turns = 0
        self._serials = count(1)

    @property
    def cards(self) -> int:
        """How many cards there are, idle or busy."""
        return len(self._cards)

    @property
    def backlog(self) -> int:
        """How many jobs wait for a card."""
        return self._backlog.size

    @property
    def warm_call_seconds(self) -> float:
        """The moving average of one quick job's time on a card that has its context warm."""
        return self._warm_call_seconds

    def add_card(self, card: Hashable, slots: int, now: float) -> list[Assignment[T]]:
        """Take on a card, with nothing warm."""
        if slots < 1:
            raise InvalidInputError(f"a card needs at least one context slot, not {slots}")
        if card in self._cards:
            raise ConflictError(f"card {card!r} is already scheduled")
        self._cards[card] = Card(card, slots)
        return self._on_free(self._cards[card], now) + self._start_waiting_slow_jobs(now)

    def remove_card(self, card: Hashable, now: float) -> list[Assignment[T]]:
        """Drop a card, if present, with its reservations and accounts. The caller may `retry`."""
        state = self._cards.pop(card, None)
        if state is None:
            return []
        if state.turn is None:
            self._idle.remove(state)
        elif _is_slow(state.turn.jobs):
            self._slow_turns -= 1
        self._serving.remove(state, state.accounts)
        return self._start_waiting_slow_jobs(now)

    def serve(
        self, account: Hashable, cards: Iterable[Hashable], now: float
    ) -> list[Assignment[T]]:
        """Set the cards on which an account's jobs may start. Unscheduled cards are left out."""
        if account is None:
            raise InvalidInputError("jobs without an account run on every card")
        wanted = {self._cards[card]: None for card in cards if card in self._cards}
        for state in [old for old in self._serving.under.get(account, ()) if old not in wanted]:
            del state.accounts[account]
            self._serving.remove(state, [account])
            if state.turn is None:
                self._idle.remove_account(state, account)
        for state in wanted:
            if account not in state.accounts:
                state.accounts[account] = None
                self._serving.add(state, [account])
                if state.turn is None:
                    self._idle.add_account(state, account)
        return self._fill_idle_cards([account], now)

    def waiting_for(self, account: Hashable) -> list[Job[T]]:
        """The account's jobs that no card has yet, oldest first."""
        return self._backlog.jobs_of(account)

    def submit(self, job: Job[T], now: float) -> list[Assignment[T]]:
        """Queue a job, or raise `OverloadedError` if its tenant has too many waiting (rule 5)."""
        self._check_not_waiting([job])
        waiting = self._backlog.size_of(job.tenant)
        if waiting >= TENANT_BOUND_PER_CARD * self.cards + TENANT_BOUND_BASE:
            raise OverloadedError(
                f"this tenant already has {waiting} requests waiting for a card",
                self._seconds_to_serve(waiting),
            )
        job.arrival, job.serial = now, next(self._serials)
        self._backlog.add(job)
        return self._fill_idle_cards([job.account], now)

    def retry(self, jobs: Iterable[Job[T]], now: float) -> list[Assignment[T]]:
        """Put jobs back in the place that their age earns them, whatever the bounds."""
        returning = dict.fromkeys(jobs)
        self._check_not_waiting(returning)
        for job in returning:
            if not job.serial:
                job.arrival, job.serial = now, next(self._serials)
            self._backlog.add(job)
            self._backlog.hold_back(self._backlog.queue_of(job), None)
        return self._fill_idle_cards({job.account for job in returning}, now)

    def cancel(self, job: Job[T]) -> bool:
        """Withdraw a job. False means that it was not waiting: a card may have it."""
        if job not in self._backlog:
            return False
        self._backlog.remove(job)
        return True

    def reserve(self, card: Hashable, now: float) -> list[Assignment[T]]:
        """Give this card one turn without jobs, for housekeeping, as soon as it is free."""
        state = self._cards.get(card)
        if state is None:
            raise NotFoundError(f"card {card!r} is not scheduled")
        if state.turn is not None:
            state.reservations += 1
            return []
        self._idle.remove(state)
        return [state.begin([], now)]

    def finish(
        self, card: Hashable, now: float, *, context_warm: bool = True, key_warm: bool = True
    ) -> list[Assignment[T]]:
        """End a card's turn. For a card that was removed meanwhile, this does nothing.

        `context_warm=False` forgets the slot just used, or after housekeeping every slot.
        `key_warm=False` forgets the card's key, whether or not this turn used it.
        """
        state = self._cards.get(card)
        if state is None:
            return []
        turn = state.end(context_warm=context_warm, key_warm=key_warm)
        if _is_slow(turn.jobs):
            self._slow_turns -= 1
            return self._on_free(state, now) + self._start_waiting_slow_jobs(now)
        if turn.jobs and context_warm and key_warm:
            self._learn(turn, now - state.turn_started)
        return self._on_free(state, now)

    @property
    def _patience_seconds(self) -> float:
        return PATIENCE_IN_WARM_CALLS * self._warm_call_seconds

    @property
    def _slow_may_start(self) -> bool:
        return self._slow_turns < max(1, self.cards // CARDS_PER_SLOW_JOB)

    def _cards_serving(self, account: Hashable) -> int:
        return self.cards if account is None else len(self._serving.under[account])

    def _accounts_waiting_on(self, card: Card[T]) -> dict[Hashable, None]:
        """The accounts, None among them, that have jobs which this card may run."""
        return dict.fromkeys(filter(self._backlog.lanes.__contains__, (None, *card.accounts)))

    def _on_free(self, card: Card[T], now: float) -> list[Assignment[T]]:
        if card.reservations:
            card.reservations -= 1
            return [card.begin([], now)]
        if job := self._choose_for(card):
            return [self._start(card, job, now)]
        self._idle.add(card)
        return []

    def _start_waiting_slow_jobs(self, now: float) -> list[Assignment[T]]:
        """Only slow jobs can be waiting beside an idle card that may run them."""
        if not self._slow_may_start:
            return []
        return self._fill_idle_cards(list(self._backlog.accounts_with_slow), now)

    def _fill_idle_cards(self, accounts: Collection[Hashable], now: float) -> list[Assignment[T]]:
        """Rule 1: while cards are idle, the job picks its card."""
        turns = []
        lanes = self._backlog.lanes
        while accounts := [a for a in accounts if a in lanes and self._idle.can_serve(a)]:
            queue = self._backlog.oldest(accounts, with_slow=self._slow_may_start)
            if queue is None:
                break
            job = queue.all.head
            card = self._idle.best_for(job, queue.account)
            self._idle.remove(card)
            turns.append(self._start(card, job, now))
        return turns

    def _choose_for(self, card: Card[T]) -> Job[T] | None:
        """Rule 2: the oldest job, unless one that is warm on this card is nearly as old."""
        with_slow = self._slow_may_start
        accounts = self._accounts_waiting_on(card)
        oldest = self._backlog.oldest(accounts, with_slow=with_slow)
        if oldest is None:
            return None
        latest_rank = oldest.rank + self._patience_seconds
        warm = {
            (not warmth.is_key, rank, job.serial): job
            for warmth in card.warmths
            for queue, job in self._backlog.first_needing(warmth, accounts)
            if (with_slow or job.work is not Work.SLOW)
            # If warmth let a long queue overtake, the first flood would keep its cards for good.
            and (queue is oldest or queue.not_before is None)
            and (rank := queue.rank_of(job)) <= latest_rank
        }
        return warm[min(warm)] if warm else oldest.all.head

    def _start(self, card: Card[T], first: Job[T], now: float) -> Assignment[T]:
        queue = self._backlog.queue_of(first)
        is_long = len(queue) > LONG_QUEUE_PER_CARD * self._cards_serving(queue.account)
        jobs = self._batch(card, queue, first, MAX_BATCH_OF_LONG_QUEUE if is_long else MAX_BATCH)
        for job in jobs:
            self._backlog.remove(job)
        # Rule 4: a flood's jobs are always the oldest, so age alone would give it every card.
        self._backlog.hold_back(queue, now + self._patience_seconds if is_long else None)
        if _is_slow(jobs):
            self._slow_turns += 1
        return card.begin(jobs, now)

    def _batch(self, card: Card[T], queue: Queue[T], first: Job[T], limit: int) -> list[Job[T]]:
        """Rule 3: a card takes its share of the backlog, and leaves the rest to the others."""
        context = first.context_warmth
        if context is None or not first.batchable:
            return [first]
        share = 0.0
        for account in self._accounts_waiting_on(card):
            lane = self._backlog.lanes[account]
            share += (lane.size - lane.slow_size) / self._cards_serving(account)
        line = islice(queue.needing[context].jobs, min(limit, math.ceil(share)))
        return list(takewhile(lambda job: job.batchable, line))

    def _learn(self, turn: Assignment[T], seconds: float) -> None:
        average = self._warm_call_seconds
        sample = seconds / len(turn.jobs)
        # Other turns take longer than a warm call, so they can only show that it is shorter.
        if (turn.context_warm and turn.jobs[0].batchable) or sample < average:
            sample = min(max(sample, MIN_WARM_CALL_SECONDS), MAX_SAMPLE_IN_WARM_CALLS * average)
            self._warm_call_seconds += LEARNING_RATE * (sample - average)

    def _seconds_to_serve(self, waiting: int) -> int:
        """Roughly how long one tenant's jobs will take, with the other tenants taking turns."""
        jobs = min(self._backlog.size, waiting * self._backlog.tenants)
        seconds = jobs * self._warm_call_seconds / max(1, self.cards)
        return min(math.ceil(seconds), MAX_RETRY_AFTER_SECONDS)

    def _check_not_waiting(self, jobs: Iterable[Job[T]]) -> None:
        if any(job in self._backlog for job in jobs):
            raise ValueError("the job is already waiting")


def _is_slow(jobs: list[Job[T]]) -> bool:
    return bool(jobs) and jobs[0].work is Work.SLOW
