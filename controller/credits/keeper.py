"""Sends metered requests to cards that can pay, and moves credits there ahead of need."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from cardhive.controller.cluster.peers import Peers
from cardhive.controller.credits.books import Books
from cardhive.controller.credits.ledger import Ledger, Purse
from cardhive.controller.credits.purses import Purses
from cardhive.controller.credits.sharing import Sharing
from cardhive.controller.pool import GRACE_SECONDS, Pool
from cardhive.controller.roll import Roll
from cardhive.controller.work import CardRequest
from cardhive.protocol.batch import Answer
from cardhive.protocol.card import Card
from cardhive.protocol.codes import Effect, Status
from cardhive.protocol.credits import Account
from cardhive.protocol.errors import (
    CardhiveError,
    OutOfCreditsError,
    UnauthorizedError,
    UnavailableError,
)
from cardhive.protocol.messages import Credits
from cardhive.protocol.tenancy import epoch_of

_log = logging.getLogger(__name__)

_MAX_WAIT_SECONDS = 20
_POLL_SECONDS = 0.01
_USES_PER_REVIEW = 64
_MAX_WAITING_FOR_LOCK = 256


class CreditKeeper:
    def __init__(self, books: Books, peers: Peers, pool: Pool, roll: Roll) -> None:
        self.books = books
        self.ledger = Ledger()
        self.purses = Purses(self.ledger, pool, self.is_reusable)
        self._pool = pool
        self._roll = roll
        self._peers = peers
        self._locks = peers.locks("credits", _MAX_WAITING_FOR_LOCK)
        self._held: Counter[Account] = Counter()
        self._reviews: dict[Account, asyncio.Task[None]] = {}
        self._left_at: dict[Account, float] = {}
        self.stopping = False
        self.sharing = Sharing(self, peers, self._is_served)

    async def attach(self, card_id: bytes, card: Card) -> None:
        for account in await self.purses.read(card_id, card):
            self._left_at.pop(account, None)

    def detach(self, card_id: bytes) -> None:
        accounts = [purse.account for purse in self.ledger.drop(card_id) if purse.balance]
        self._left_at.update(dict.fromkeys(accounts, time.monotonic()))
        self.purses.publish(accounts)

    def observe(
        self, card_id: bytes, batch: Sequence[CardRequest], answers: Sequence[Answer | int]
    ) -> None:
        account = batch[0].account
        self.ledger.count_traffic(account, len(batch))
        if account is None or (purse := self.ledger.purse(card_id, account)) is None:
            return
        uses = sum(isinstance(it, Answer) and it.effect is not Effect.REFUSED for it in answers)
        purse.spent += uses
        purse.balance = 0 if Status.NO_CREDIT in answers else max(purse.balance - uses, 0)
        if not purse.balance:
            self.purses.publish([account])
        if purse.is_low or purse.spent % _USES_PER_REVIEW <= uses:
            self.review(account)

    async def execute(self, request: CardRequest) -> Answer | int:
        """An empty purse costs a try on another card, until the last credit is spent."""
        deadline = time.monotonic() + _MAX_WAIT_SECONDS
        while time.monotonic() < deadline:
            if request.account:
                await self.require_credit(request.account)
                if request.key_type or request.avoid:
                    await self._fund_one_of(self._pool.able_for(request), request.account)
            if (answer := await self._pool.execute(request)) != Status.NO_CREDIT:
                return answer
        raise UnavailableError("no card with credits took the request in time")

    async def _fund_one_of(self, cards: Sequence[bytes], account: Account) -> None:
        if self.ledger.toward(cards, account, self.is_reusable):
            async with self.still(account):
                if move := self.ledger.toward(cards, account, self.is_reusable):
                    await self.purses.move(move)

    async def require_credit(self, account: Account) -> None:
        deadline = time.monotonic() + _MAX_WAIT_SECONDS
        while not self.ledger.funded(account):
            if account.generation < self._roll.generation_of(account.tenant):
                raise UnauthorizedError("the tenant has rotated past this context")
            if not self.may_get_credits(account) and not await self.sharing.fetch(account):
                raise self._refusal()
            if time.monotonic() > deadline:
                raise UnavailableError("the account's credits did not reach a card in time")
            await asyncio.sleep(_POLL_SECONDS)

    def outlook(self, account: Account) -> Credits:
        """Purses are carried through a rotation one by one, so every generation counts."""
        left = self.ledger.balance_across_rotations(account) + self.sharing.reported(account)
        return Credits(left=left, low=left <= self.books.low_mark(account))

    def may_get_credits(self, account: Account) -> bool:
        if self._cards_to_carry(account.tenant):
            self.review(account)
            return True
        just_left = time.monotonic() < self._left_at.get(account, -GRACE_SECONDS) + GRACE_SECONDS
        return just_left or account in self._held

    def _refusal(self) -> CardhiveError:
        if not self._pool.ready:
            return UnavailableError("no card is ready")
        away = len(set(self._pool.members).difference(self._pool.ready, self._peers.ready))
        hint = f", unless some are on the {away} card(s) that are not ready" if away else ""
        return OutOfCreditsError(f"the account has no credits left{hint}")

    def _is_served(self, account: Account) -> bool:
        tenant, generation, _ = account
        return self._roll.is_enrolled(tenant) and generation == self._roll.generation_of(tenant)

    def is_reusable(self, purse: Purse) -> bool:
        tenant, generation, _ = purse.account
        outdated = epoch_of(generation) < epoch_of(self._roll.generation_of(tenant))
        if outdated or self._roll.was_removed(tenant):
            return True
        return not purse.balance and self.is_movable(purse)

    def is_movable(self, purse: Purse) -> bool:
        return purse.account not in self._held and not self.is_offered(purse)

    def is_offered(self, purse: Purse) -> bool:
        """A rotation voids the offers before it, which an intruder may have asked for."""
        tenant, generation, _ = purse.account
        return self.books.is_offered(purse) and generation >= self._roll.generation_of(tenant)

    @asynccontextmanager
    async def still(self, account: Account) -> AsyncIterator[None]:
        """While this lasts, none of the tenant's credits is in flight or left in the past."""
        async with self._locks.hold(account.tenant), self.still_here(account):
            yield

    @asynccontextmanager
    async def still_here(self, account: Account) -> AsyncIterator[None]:
        """This controller's part of `still`, for an errand from the one that holds the lock."""
        if rotation := self._roll.rotation_of(account.tenant):
            cards = self._cards_to_carry(account.tenant)
            carried = (self.purses.carry(card, rotation) for card in cards)
            await asyncio.gather(*carried, return_exceptions=True)
        self._held[account] += 1
        try:
            yield
        finally:
            self._held -= Counter([account])

    def _cards_to_carry(self, tenant: bytes) -> list[bytes]:
        if (rotation := self._roll.rotation_of(tenant)) is None:
            return []
        return [card for card in self.ledger.cards if self.purses.left_behind(card, rotation)]

    async def evacuate(self, card_id: bytes) -> None:
        """Move a card's credits to others, and none back, before it is retired."""
        self.ledger.leaving.add(card_id)
        for purse in list(self.ledger.cards.get(card_id, {}).values()):
            # Holding an account still may carry its purse into a later generation.
            tenant, _, object_id = purse.account
            account = Account(tenant, self._roll.generation_of(tenant), object_id)
            async with self.still(account):
                if move := self.ledger.evacuation(card_id, account, self.is_reusable):
                    await self.purses.move(move)
                elif (last := self.ledger.purse(card_id, account)) and last.balance:
                    await self.sharing.hand_over(card_id, account, last.balance)

    def review(self, account: Account) -> None:
        if account not in self._reviews and not self.stopping:
            self._reviews[account] = asyncio.create_task(self._review(account))

    async def _review(self, account: Account) -> None:
        def is_due() -> bool:
            return bool(self.ledger.next_move(account, self.is_reusable)) and not self.stopping

        try:
            if not self.ledger.funded(account) and self._cards_to_carry(account.tenant):
                async with self.still(account):
                    pass
            while is_due():
                async with self.still(account):
                    if move := self.ledger.next_move(account, self.is_reusable):
                        await self.purses.move(move)
        except CardhiveError as error:
            _log.warning("cannot move credits of tenant %s: %s", account.tenant.hex(), error)
        finally:
            del self._reviews[account]

    async def stop(self) -> None:
        """Let the credits that are in flight arrive."""
        self.stopping = True
        await asyncio.gather(*self._reviews.values(), self.sharing.finish())
