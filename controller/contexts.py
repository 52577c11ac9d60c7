"""Tenants' contexts: having cards make them, and knowing their callers."""

from collections import OrderedDict
from typing import NamedTuple

from cardhive.controller.cluster.peers import Peers
from cardhive.controller.pool import Pool
from cardhive.controller.roll import Roll
from cardhive.controller.work import Caller
from cardhive.host.database import Connection, ConstraintError, Database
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
from cardhive.protocol.tenancy import Order

MAX_CONTEXTS = 100
_MAX_CACHED_CALLERS = 20_000


class _Stored(NamedTuple):
    order: bytes
    answer: bytes
    sealed: bytes


class Contexts:
    def __init__(self, database: Database, peers: Peers, pool: Pool, roll: Roll) -> None:
        self._database = database
        self._peers = peers
        self._pool = pool
        self._roll = roll
        self._callers: OrderedDict[bytes, Caller] = OrderedDict()
        peers.follow(self.forget)

    async def authenticate(self, bearer_token: str) -> Caller:
        if not self._peers.is_current:
            await self._peers.renew()
        caller = await self._caller(access_hash(bearer_token))
        if not self._roll.is_enrolled(caller.tenant):
            raise UnauthorizedError("the tenant has been removed")
        # A later generation waits for its rotation order, which a client then sends.
        if caller.order.generation != self._roll.generation_of(caller.tenant):
            raise UnauthorizedError("the context is not of the tenant's current generation")
        return caller

    async def _caller(self, access: bytes) -> Caller:
        if caller := self._callers.get(access):
            self._callers.move_to_end(access)
            return caller
        callers = self._callers
        stored = await self._database.read(lambda connection: _find(connection, access))
        if stored is None:
            raise UnauthorizedError("the bearer token belongs to no context")
        order = decode_context_order(stored.order)
        caller = callers[access] = Caller(order, ContextTerms.of(order), stored.sealed)
        if len(self._callers) > _MAX_CACHED_CALLERS:
            self._callers.popitem(last=False)
        return caller

    async def forget(self) -> None:
        """Call it when a stored context has changed. A read under way fills the old cache."""
        self._callers = OrderedDict()

    async def add(self, encoded_order: bytes, answer: bytes | None) -> bytes:
        """Have a card answer the admin's order, or take back an answer that one gave before."""
        order = decode_context_order(encoded_order)
        self._roll.require_authority(order)
        access = ContextTerms.of(order).access
        stored = await self._database.read(lambda connection: _find(connection, access))
        if stored is None:
            await self._database.read(
                lambda it: _require_room(it, order.record.id, order.generation)
            )
            # Else an intruder could use up the tenant's share, and so hold off the rotation.
            admin = b"admin of " + order.record.id
            is_given = bool(answer)
            if not is_given:
                self._pool.ration(admin)  # Making one writes to the card.
            try:
                answer = answer or await self._pool.on_any_card(
                    admin,
                    lambda card: card.command(Instruction.ISSUE_CONTEXT, encoded_order),
                )
                transcript = self._pool.transcript
                oldest = transcript.manifest.oldest
                in_force = (it for it in transcript.manifests if it.key_version >= oldest)
                sealed = ContextAnswer.verified(answer, order, *in_force).sealed
            except CardError as error:
                raise InvalidInputError(str(error)) from None
            except (IntegrityError, InvalidInputError) as error:
                # A card's own answer that was damaged is not the caller's fault.
                raise (InvalidInputError if is_given else IntegrityError)(str(error)) from None
            new = _Stored(encoded_order, answer, sealed)
            stored = await self._database.write(
                lambda it: _insert(it, access, order, new), about=order.record.id
            )
        if decode_context_order(stored.order).body != order.body:
            raise ConflictError("another context has this bearer token")
        return stored.answer


def _find(connection: Connection, access: bytes) -> _Stored | None:
    query = "SELECT admin_order, answer, sealed FROM contexts WHERE access = ?"
    row = connection.execute(query, [access]).fetchone()
    return _Stored(*row) if row else None


def _require_room(connection: Connection, tenant: bytes, generation: int) -> None:
    query = "SELECT count(*) FROM contexts WHERE tenant = ? AND generation = ?"
    if connection.execute(query, [tenant, generation]).fetchone()[0] >= MAX_CONTEXTS:
        raise ConflictError(f"a tenant has at most {MAX_CONTEXTS} contexts in a generation")


def _insert(connection: Connection, access: bytes, order: Order, new: _Stored) -> _Stored:
    """Of two answers to one order, the first stands."""
    if stored := _find(connection, access):
        return stored
    _require_room(connection, order.record.id, order.generation)
    row = (access, order.record.id, order.generation, *new)
    try:
        connection.execute("INSERT INTO contexts VALUES (?, ?, ?, ?, ?, ?)", row)
    except ConstraintError:
        raise ForbiddenError("this tenant is no longer enrolled") from None
    return new
