"""Work that only some cards may take: those with a type of key, or any but the ones just asked."""

from collections.abc import Container, Hashable, Mapping
from typing import NamedTuple

from cardhive.controller.work import CardRequest
from cardhive.controller.worker import Worker
from cardhive.protocol.codes import ObjectType
from cardhive.protocol.credits import Account
from cardhive.protocol.errors import UnavailableError


class Route(NamedTuple):
    """To the scheduler it is an account, which the pool has the right cards serve."""

    account: Account | None
    key_type: ObjectType | None
    avoid: frozenset[bytes]

    def cards(self, ready: Mapping[bytes, Worker], funded: Container[bytes]) -> list[Worker]:
        return [
            worker
            for card_id, worker in ready.items()
            if card_id not in self.avoid
            and (self.account is None or card_id in funded)
            and (self.key_type is None or self.key_type in worker.key_types)
        ]

    def dead_end(self) -> UnavailableError:
        card = "other card" if self.avoid else "card"
        funded = " with the account's credits" if self.account else ""
        task = f"use a key of type {self.key_type.name.lower()}" if self.key_type else "answer"
        return UnavailableError(f"no {card} that is ready{funded} can {task}")


def route_of(request: CardRequest) -> Hashable:
    if request.key_type is None and not request.avoid:
        return request.account
    return Route(request.account, request.key_type, request.avoid)
