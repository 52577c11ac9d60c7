"""The idle cards, and which of them suits a job."""

from collections import OrderedDict, defaultdict
from collections.abc import Hashable, Iterable
from typing import Generic

from cardhive.controller.scheduler.cards import Card
from cardhive.controller.scheduler.jobs import Job, T


class CardIndex(Generic[T]):
    """Cards under labels, each label's in the order that they came. No label is kept empty."""

    def __init__(self) -> None:
        self.under: dict[Hashable, OrderedDict[Card[T], None]] = defaultdict(OrderedDict)

    def add(self, card: Card[T], labels: Iterable[Hashable]) -> None:
        for label in labels:
            self.under[label][card] = None

    def remove(self, card: Card[T], labels: Iterable[Hashable]) -> None:
        for label in labels:
            cards = self.under[label]
            del cards[card]
            if not cards:
                del self.under[label]


class IdleCards(Generic[T]):
    """Idle cards, longest idle first, indexed by what they keep warm and whom they serve."""

    def __init__(self) -> None:
        self._warm: CardIndex[T] = CardIndex()
        self._serving: CardIndex[T] = CardIndex()  # Every card serves the account None.

    def can_serve(self, account: Hashable) -> bool:
        return account in self._serving.under

    def add(self, card: Card[T]) -> None:
        self._warm.add(card, card.warmths)
        self._serving.add(card, (None, *card.accounts))

    def remove(self, card: Card[T]) -> None:
        self._warm.remove(card, card.warmths)
        self._serving.remove(card, (None, *card.accounts))

    def add_account(self, card: Card[T], account: Hashable) -> None:
        self._serving.add(card, [account])

    def remove_account(self, card: Card[T], account: Hashable) -> None:
        self._serving.remove(card, [account])

    def best_for(self, job: Job[T], account: Hashable) -> Card[T]:
        """Of the account's cards, one with the job's key warm, else its context, else any."""
        allowed = self._serving.under[account]
        for warmth in job.warmths:
            if warm := self._warm.under.get(warmth):
                fewer, more = (warm, allowed) if len(warm) <= len(allowed) else (allowed, warm)
                if card := next(filter(more.__contains__, fewer), None):
                    return card
        return next(iter(allowed))
