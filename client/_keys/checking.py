"""Has results checked, and reports the cards that gave wrong ones."""

import logging
import operator
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from cardhive.client._session import Reply, Session
from cardhive.protocol.codes import Outcome, Size
from cardhive.protocol.errors import CardhiveError, IntegrityError, UnavailableError
from cardhive.protocol.key_messages import CardReport
from cardhive.protocol.messages import Done

_log = logging.getLogger(__name__)
_chance = secrets.SystemRandom()

Ask = Callable[[Sequence[bytes]], Awaitable[Reply]]
"""Sends the request anew, to any card but those named."""


@dataclass(frozen=True)
class Checker:
    session: Session

    async def verified(self, ask: Ask, is_right: Callable[[bytes], bool]) -> bytes:
        """For results that anyone can check. Each of them is."""
        first = await ask(())
        if _passes(first, is_right):
            return first.result
        try:
            second = await ask(_cards([first]))
        except UnavailableError:
            raise IntegrityError("a card's result is wrong, and no other card answers") from None
        if not _passes(second, is_right):
            raise IntegrityError("the results of two cards are wrong: the key may be unsound")
        await self._report(first)
        return second.result

    async def compared(self, ask: Ask, same: Callable[[bytes, bytes], bool] = operator.eq) -> bytes:
        """For results that only a card can check. If two differ, a third card decides."""
        if _chance.random() >= self.session.cross_check:
            return await self.verified(ask, lambda _result: True)
        replies: list[Reply] = []
        while len(replies) < 3:
            try:
                latest = await ask(_cards(replies))
            except UnavailableError:
                if len(replies) < 2:
                    raise
                break
            if _passes(latest, lambda _result: True):
                wrong = [
                    reply
                    for reply in replies
                    if reply.outcome is not Outcome.OK or not same(reply.result, latest.result)
                ]
                if len(wrong) < len(replies):
                    for reply in wrong:
                        await self._report(reply)
                    return latest.result
            replies.append(latest)
        cards = ", ".join(reply.delivery.card.hex() for reply in replies)
        raise IntegrityError(f"no two of these cards agree on the result: {cards}")

    async def _report(self, reply: Reply) -> None:
        _log.warning("card %s gave a wrong result", reply.delivery.card.hex())
        # The caller has a right result, whatever becomes of the report.
        with suppress(CardhiveError, ValueError):
            report = CardReport(card=reply.delivery.card)
            await self.session.call("POST", "/v1/reports", Done, report)


def _cards(replies: Sequence[Reply]) -> list[bytes]:
    cards = [reply.delivery.card for reply in replies]
    if any(len(card) != Size.CARD_ID for card in cards):
        raise IntegrityError("the controller does not say which card answered")
    return cards


def _passes(reply: Reply, is_right: Callable[[bytes], bool]) -> bool:
    return reply.outcome is not Outcome.FAULTY and is_right(reply.require_ok())
