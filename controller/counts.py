"""Running totals of what the cards have done."""

from collections import Counter
from collections.abc import Sequence

from cardhive.controller.work import CardRequest
from cardhive.protocol.batch import Answer
from cardhive.protocol.card import Card
from cardhive.protocol.codes import Operation


class Counts:
    """An observer of the pool."""

    def __init__(self) -> None:
        self.operations: Counter[Operation] = Counter()
        self.departures = 0

    async def attach(self, card_id: bytes, card: Card) -> None:
        pass

    def detach(self, card_id: bytes) -> None:
        self.departures += 1

    def observe(
        self, card_id: bytes, batch: Sequence[CardRequest], answers: Sequence[Answer | int]
    ) -> None:
        for each, answer in zip(batch, answers, strict=True):
            self.operations[each.request.operation] += isinstance(answer, Answer)
