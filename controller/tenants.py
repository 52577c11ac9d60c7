"""Who may use the cards: the tenants that the operator enrolled, and their contexts."""

import sqlite3
from collections import OrderedDict

from cardhive.controller.pool import Pool
from cardhive.controller.work import Caller
from cardhive.host.database import Database
from cardhive.protocol.card import CardError
from cardhive.protocol.codes import Instruction
from cardhive.protocol.context import (
    ContextAnswer,
    ContextTerms,
    access_hash,
    decode_context_order,
)
from cardhive.protocol.errors import (
    ConflictError,
    ForbiddenError,
    IntegrityError,
    InvalidInputError,
    UnauthorizedError,
)
from cardhive.protocol.manifest import Manifest
from cardhive.protocol.messages import TenantInfo
from cardhive.protocol.tenancy import Order, TenantRecord

MAX_CONTEXTS = 1000
_MAX_CACHED_CALLERS = 20_000
_TENANTS = "SELECT id, name, generation FROM tenants"


class Tenants:
    def __init__(self, database: Database, pool: Pool, manifest: Manifest) -> None:
        self._database = database
        self._pool = pool
        self._manifest = manifest
        self._callers: OrderedDict[bytes, Caller] = OrderedDict()

    async def enrol(self, name: str, encoded_record: bytes) -> TenantInfo:
        """Enrolling a tenant again only renames it."""
        record = TenantRecord.decode(encoded_record)

        def enrol(connection: sqlite3.Connection) -> TenantInfo:
            connection.execute(
                "INSERT INTO tenants (id, name, record) VALUES (?, ?, ?) "
                "ON CONFLICT (id) DO UPDATE SET name = excluded.name",
                [record.id, name, encoded_record],
            )
            return _info(*connection.execute(f"{_TENANTS} WHERE id = ?", [record.id]).fetchone())

        return await self._database.write(enrol)

    async def all(self) -> list[TenantInfo]:
        return await self._database.read(
            lambda connection: [_info(*row) for row in connection.execute(f"{_TENANTS} ORDER BY 2")]
        )

    async def authenticate(self, bearer_token: str) -> Caller:
        access = access_hash(bearer_token)
        if caller := self._callers.get(access):
            self._callers.move_to_end(access)
            return caller
        stored = await self._database.read(lambda connection: _find_context(connection, access))
        if stored is None:
            raise UnauthorizedError("the bearer token belongs to no context")
        order = decode_context_order(stored[0])
        answer = ContextAnswer.verified(stored[1], order, self._manifest)
        caller = self._callers[access] = Caller(order, ContextTerms.of(order), answer.sealed)
        if len(self._callers) > _MAX_CACHED_CALLERS:
            self._callers.popitem(last=False)
        return caller

    async def require_authority(self, order: Order) -> None:
        """The cards check orders too. Checking here keeps strangers from using card time."""
        await self._database.read(lambda connection: _require_current(connection, order))
        try:
            order.verify(self._manifest.fingerprint)
        except IntegrityError as error:
            raise ForbiddenError(str(error)) from None

    async def add_context(self, encoded_order: bytes, answer: bytes | None) -> bytes:
        """Have a card answer the admin's order, or take back an answer that one gave before."""
        order = decode_context_order(encoded_order)
        await self.require_authority(order)
        access = ContextTerms.of(order).access
        stored = await self._database.read(lambda connection: _find_context(connection, access))
        if stored is None:
            try:
                answer = answer or await self._pool.on_any_card(
                    order.record.id,
                    lambda card: card.command(Instruction.ISSUE_CONTEXT, encoded_order),
                )
                ContextAnswer.verified(answer, order, self._manifest)
            except (CardError, IntegrityError) as error:
                raise InvalidInputError(str(error)) from None
            new = (access, order.record.id, order.generation, encoded_order, answer)
            stored = await self._database.write(lambda it: _insert_context(it, order, new))
        if decode_context_order(stored[0]).body != order.body:
            raise ConflictError("another context has this bearer token")
        return stored[1]


def _info(tenant: bytes, name: str, generation: int) -> TenantInfo:
    return TenantInfo(id=tenant, name=name, generation=generation)


def _require_current(connection: sqlite3.Connection, order: Order) -> None:
    query = "SELECT generation FROM tenants WHERE id = ?"
    row = connection.execute(query, [order.record.id]).fetchone()
    if row is None:
        raise ForbiddenError("the operator has not enrolled this tenant")
    if order.generation < row[0]:
        raise ForbiddenError("the tenant has rotated past this generation")


def _find_context(connection: sqlite3.Connection, access: bytes) -> tuple[bytes, bytes] | None:
    query = "SELECT admin_order, answer FROM contexts WHERE access = ?"
    row = connection.execute(query, [access]).fetchone()
    return (row[0], row[1]) if row else None


def _insert_context(
    connection: sqlite3.Connection, order: Order, row: tuple[bytes, bytes, int, bytes, bytes]
) -> tuple[bytes, bytes]:
    """Of two answers to one order, the first stands."""
    _require_current(connection, order)
    if stored := _find_context(connection, row[0]):
        return stored
    query = "SELECT count(*) FROM contexts WHERE tenant = ? AND generation = ?"
    if connection.execute(query, row[1:3]).fetchone()[0] >= MAX_CONTEXTS:
        raise ConflictError(f"a tenant has at most {MAX_CONTEXTS} contexts in a generation")
    connection.execute("INSERT INTO contexts VALUES (?, ?, ?, ?, ?)", row)
    return row[3:]
