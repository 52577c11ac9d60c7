"""The little that the database knows about credits. Losing it mints none and loses none."""

import sqlite3
import time
from typing import Self

from cardhive.controller.credits.ledger import Purse
from cardhive.host.database import Database
from cardhive.protocol.credits import Account
from cardhive.protocol.errors import ConflictError

OFFER_SECONDS = 30 * 86_400
MAX_OFFERS_PER_TENANT = 16
_LOW_SHARE = 10


class Books:
    """Which purses await a grant, and below what balance an account counts as low."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._offers: dict[tuple[bytes, bytes], tuple[bytes, int]] = {}
        self._low_marks: dict[tuple[bytes, bytes], int] = {}

    @classmethod
    async def open(cls, database: Database) -> Self:
        books = cls(database)

        def load(connection: sqlite3.Connection) -> None:
            connection.execute("DELETE FROM offers WHERE until < ?", [time.time()])
            for card, serial, tenant, until in connection.execute("SELECT * FROM offers"):
                books._offers[card, serial] = tenant, until
            for tenant, object_id, mark in connection.execute("SELECT * FROM low_marks"):
                books._low_marks[tenant, object_id] = mark

        await database.write(load)
        return books

    def is_offered(self, purse: Purse) -> bool:
        offer = self._offers.get((purse.card, purse.serial))
        return offer is not None and offer[1] > time.time()

    def require_room_for_offer(self, tenant: bytes) -> None:
        now = time.time()
        waiting = sum(owner == tenant and until > now for owner, until in self._offers.values())
        if waiting >= MAX_OFFERS_PER_TENANT:
            raise ConflictError(f"{waiting} requests for credits await their grants already")

    async def offer(self, purse: Purse) -> None:
        """Keep an empty purse for its account while the admin signs."""
        offer = purse.account.tenant, int(time.time()) + OFFER_SECONDS
        row = (purse.card, purse.serial, *offer)
        await self._database.write(
            lambda it: it.execute("REPLACE INTO offers VALUES (?, ?, ?, ?)", row).rowcount
        )
        self._offers[purse.card, purse.serial] = offer

    async def granted(self, account: Account, card: bytes, serial: bytes, balance: int) -> None:
        key, mark = (account.tenant, account.object_id), balance // _LOW_SHARE

        def granted(connection: sqlite3.Connection) -> None:
            connection.execute("DELETE FROM offers WHERE card = ? AND serial = ?", [card, serial])
            connection.execute("REPLACE INTO low_marks VALUES (?, ?, ?)", [*key, mark])

        await self._database.write(granted)
        self._offers.pop((card, serial), None)
        self._low_marks[key] = mark

    def low_mark(self, account: Account) -> int:
        """A tenth of the balance after the last grant."""
        return self._low_marks.get((account.tenant, account.object_id), 0)
