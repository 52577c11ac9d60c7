"""What tenants ask about their credits: signed balances, a purse to grant to, and grants."""

from functools import partial
from itertools import chain

from cardhive.controller.cluster.peers import Peers
from cardhive.controller.credits.keeper import CreditKeeper
from cardhive.controller.credits.ledger import Purse
from cardhive.controller.pool import Pool
from cardhive.controller.roll import Roll
from cardhive.protocol.card import Card, CardError
from cardhive.protocol.codes import Instruction
from cardhive.protocol.credits import PURSES_PER_CARD, Account, Grant, decode_grant_order
from cardhive.protocol.errors import ConflictError, UnavailableError
from cardhive.protocol.messages import CardStatement, Statements
from cardhive.protocol.tenancy import Order, epoch_of

_ACCOUNTS_PER_TENANT_AND_CARD = PURSES_PER_CARD // 4
_MAX_OFFERS_PER_TENANT = 16


class CreditDesk:
    def __init__(self, keeper: CreditKeeper, peers: Peers, pool: Pool, roll: Roll) -> None:
        self._keeper = keeper
        self._ledger = keeper.ledger
        self._pool = pool
        self._roll = roll
        self._peers = peers
        self._statements = peers.errand("statements", self._statements_here)
        self._grant = peers.errand("grant", self._grant_here)

    async def statements(self, account: Account, challenge: bytes) -> Statements:
        async with self._keeper.still(account):
            here = await self._statements_here(account, challenge)
            elsewhere = await self._statements.everywhere(account, challenge)
        low_mark = self._keeper.books.low_mark(account)
        return Statements(statements=[*here, *chain(*elsewhere.values())], low_mark=low_mark)

    async def _statements_here(self, account: Account, challenge: bytes) -> list[CardStatement]:
        async with self._keeper.still_here(account):
            ask = partial(self._statement, account, challenge)
            return list((await self._pool.survey(account.tenant, ask)).values())

    async def _statement(self, account: Account, challenge: bytes, card_id: bytes) -> CardStatement:
        data = challenge + account.encode()
        signed = await self._pool.on_card(
            card_id, lambda card: card.command(Instruction.STATE_PURSE, data)
        )
        return CardStatement(card=card_id, statement=signed)

    async def offer(self, account: Account, challenge: bytes) -> CardStatement:
        """A purse for the admin's next grant, as its card states it."""
        self._pool.ration(account.tenant)
        self._require_room_for(account)
        if account not in self._ledger.accounts:
            await self._free_a_purse()
        async with self._keeper.still(account):
            self._require_room_for_offer(account)
            purse = await self._purse_to_offer(account)
            await self._keeper.books.offer(purse)
            return await self._statement(account, challenge, purse.card)

    def _others_of_tenant(self, account: Account) -> list[Account]:
        """Those of a replaced admin key's epoch do not count: anyone may take their purses."""
        epoch = epoch_of(account.generation)
        return [
            it
            for it in self._ledger.accounts
            if it.tenant == account.tenant and epoch_of(it.generation) == epoch and it != account
        ]

    def _require_room_for_offer(self, account: Account) -> None:
        others = (self._ledger.accounts[it].values() for it in self._others_of_tenant(account))
        waiting = sum(self._keeper.is_offered(purse) for purses in others for purse in purses)
        if waiting >= _MAX_OFFERS_PER_TENANT:
            raise ConflictError(f"{waiting} requests for credits await their grants already")

    def _require_room_for(self, account: Account) -> None:
        if self._ledger.funded(account):
            return
        own = self._others_of_tenant(account)
        limit = _ACCOUNTS_PER_TENANT_AND_CARD * len(self._pool.members)
        if sum(bool(self._ledger.funded(it)) for it in own) >= limit:
            raise ConflictError(f"in this hive a tenant has at most {limit} accounts with credits")

    async def _free_a_purse(self) -> None:
        keeper = self._keeper
        if self._ledger.roomiest(self._ledger.cards, keeper.is_reusable):
            return
        if move := self._ledger.gathering(keeper.is_movable):
            async with keeper.still(move.account):
                await keeper.purses.move(move)

    async def _purse_to_offer(self, account: Account) -> Purse:
        books = self._keeper.books
        if purses := self._ledger.accounts.get(account):
            return max(purses.values(), key=lambda it: (books.is_offered(it), it.balance))
        card_id = self._ledger.roomiest(self._pool.ready, self._keeper.is_reusable)
        if card_id is None:
            raise UnavailableError("no ready card has a purse free")

        async def open_purse(card: Card) -> Purse:
            return await self._keeper.purses.open(card_id, card, account)

        return await self._pool.on_card(card_id, open_purse)

    async def grant(self, encoded_order: bytes) -> None:
        order = decode_grant_order(encoded_order)
        card = Grant.of(order).card
        for peer_id, peer in self._peers.present.items():
            if card in peer.ready and card not in self._pool.ready:
                self._roll.require_authority(order)
                return await self._grant.at(peer_id, encoded_order)
        return await self._grant_here(encoded_order)

    async def _grant_here(self, encoded_order: bytes) -> None:
        order = decode_grant_order(encoded_order)
        self._roll.require_authority(order)
        self._pool.ration(order.record.id)
        grant = Grant.of(order)
        account = Account(order.record.id, order.generation, grant.object_id)
        async with self._keeper.still(account):
            self._require_room_for(account)
            try:
                is_new = await self._keeper.purses.grant(grant.card, order)
            except CardError:
                raise ConflictError(
                    "the grant's purse is closed: the grant was used up, or came too late"
                ) from None
            if is_new:
                elsewhere = await self._keeper.sharing.count(account)
                balance = self._ledger.balance(account) + sum(elsewhere.values())
                await self._keeper.books.granted(account, grant.card, grant.serial, balance)
        self._keeper.review(account)

    async def carry(self, rotation: Order) -> None:
        """After a rotation. Cards that are away get their turn when the credits are next needed."""
        account = Account(rotation.record.id, rotation.generation)
        async with self._keeper.still(account):
            await self._keeper.sharing.count(account)
