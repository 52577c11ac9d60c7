"""The little that the database knows about credits. Losing it mints none and loses none."""

import time
from typing import Self

from cardhive.controller.credits.ledger import Purse
from cardhive.host.database import Connection, Database
from cardhive.protocol.credits import Account

OFFER_SECONDS = 30 * 86_400
_LOW_SHARE = 10
_OFFER = """
    INSERT INTO offers VALUES (?, ?, ?, ?)
    ON CONFLICT (card, serial) DO UPDATE SET tenant = excluded.tenant, until = excluded.until
"""
_MARK = """
    INSERT INTO low_marks VALUES (?, ?, ?)
    ON CONFLICT (tenant, object_id) DO UPDATE SET mark = excluded.mark
"""


class Books:
    """Which purses await a grant, and below what balance an account counts as low."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._offers: dict[tuple[bytes, bytes], int] = {}
        self._low_marks: dict[tuple[bytes, bytes], int] = {}

    @classmethod
    async def open(cls, database: Database) -> Self:
        books = cls(database)

        def load(connection: Connection) -> None:
            connection.execute("DELETE FROM offers WHERE until < ?", [int(time.time())])
            for card, serial, until in connection.execute("SELECT card, serial, until FROM offers"):
                books._offers[card, serial] = until
            for tenant, object_id, mark in connection.execute("SELECT * FROM low_marks"):
                books._low_marks[tenant, object_id] = mark

        await database.write(load)
        return books

    def is_offered(self, purse: Purse) -> bool:
        return self._offers.get((purse.card, purse.serial), 0) > time.time()

    async def offer(self, purse: Purse) -> None:
        """Keep an empty purse for its account while the admin signs."""
        until = int(time.time()) + OFFER_SECONDS
        row = (purse.card, purse.serial, purse.account.tenant, until)
        await self._database.write(lambda it: it.execute(_OFFER, row).rowcount)
        self._offers[purse.card, purse.serial] = until

    async def granted(self, account: Account, card: bytes, serial: bytes, balance: int) -> None:
        key, mark = (account.tenant, account.object_id), balance // _LOW_SHARE

        def granted(connection: Connection) -> None:
            connection.execute("DELETE FROM offers WHERE card = ? AND serial = ?", [card, serial])
            connection.execute(_MARK, [*key, mark])

        await self._database.write(granted)
        self._offers.pop((card, serial), None)
        self._low_marks[key] = mark

    def low_mark(self, account: Account) -> int:
        """A tenth of the balance after the last grant."""
        return self._low_marks.get((account.tenant, account.object_id), 0)
