"""What cards are asked to do, and how a turn's worth of it becomes commands."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from cardhive.protocol import blob as blobs
from cardhive.protocol.audit import Record
from cardhive.protocol.batch import Answer, decode_answers, field
from cardhive.protocol.card import Card, CardError
from cardhive.protocol.channel import SealedRequest
from cardhive.protocol.codes import Effect, Field, Instruction, ObjectType, Operation, Size, Status
from cardhive.protocol.context import ContextTerms
from cardhive.protocol.credits import Account
from cardhive.protocol.errors import InvalidInputError
from cardhive.protocol.tenancy import Order

_UNOPENED = (Status.BAD_BLOB, Status.BAD_CONTEXT, Status.UNKNOWN_FORMAT, Status.WRONG_LENGTH)


@dataclass(frozen=True, eq=False)
class Caller:
    """A context, as the controller knows it."""

    order: Order
    terms: ContextTerms
    sealed: bytes

    @property
    def tenant(self) -> bytes:
        return self.order.record.id


@dataclass(frozen=True)
class CardRequest:
    """A sealed request, and the object that it is about."""

    caller: Caller
    request: SealedRequest
    head: bytes = b""
    parts: Sequence[bytes] = ()
    instance: bytes = b""

    @cached_property
    def header(self) -> blobs.Header | None:
        return blobs.Header.of(self.head) if self.head else None

    @cached_property
    def account(self) -> Account | None:
        """The account that pays for this request, if any does."""
        return self.payer if self.request.operation.is_use else None

    @property
    def payer(self) -> Account | None:
        """The account that pays for the caller's uses of the object."""
        if self.header is None:
            return None
        tenant, generation = self.caller.tenant, self.caller.order.generation
        return Account.paying(tenant, generation, self.request.object_id, self.header.flags)

    def record(self, answer: Answer) -> Record:
        """What the card has hashed into its chain."""
        version = self.header.version if self.header else 0
        refused = answer.effect is Effect.REFUSED
        if not refused and answer.effect is not Effect.UPDATE:
            version = int.from_bytes(self.request.tag[: Size.VERSION])
        operation, object_id = self.request.operation, self.request.object_id
        return Record.of(operation, object_id, self.instance, version, refused)

    def encode(self, *, key_warm: bool) -> bytes:
        fields = []
        if not self.request.operation.uses_warm_key:
            fields = [field(Field.BLOB, self.head)] if self.head else []
        elif not key_warm:
            fields = [field(Field.KEY_HEAD, self.request.object_id + self.head)]
            fields += [field(Field.KEY_PART, part) for part in self.parts]
        return b"".join([*fields, field(Field.REQUEST, self.request.encoded)])


async def execute(
    card: Card,
    batch: Sequence[CardRequest],
    slot: int,
    purse: int,
    *,
    context_warm: bool,
    key_warm: bool,
) -> list[Answer | int]:
    """Run requests of one context. Each gets an answer, or the status word that refused it."""
    data = b"" if context_warm else field(Field.CONTEXT, batch[0].caller.sealed)
    data += b"".join(each.encode(key_warm=key_warm) for each in batch)
    brief = batch[0].request.operation is Operation.VERIFY
    try:
        response = await card.command(Instruction.EXECUTE, data, slot, purse, brief=brief)
        answers = decode_answers(response, len(batch))
    except CardError as error:
        if error.status not in (Status.BAD_CONTEXT, Status.UNKNOWN_FORMAT, Status.SLOT_COLD):
            raise
        answers = [error.status] * len(batch)

    first = answers[0]
    # What is warm is only ever a guess. If the card disagrees, it gets everything.
    if (first == Status.SLOT_COLD and context_warm) or (first == Status.KEY_COLD and key_warm):
        return await execute(card, batch, slot, purse, context_warm=False, key_warm=False)
    generated = batch[0].request.operation is Operation.GENERATE_KEY
    if generated and isinstance(first, Answer) and first.effect is Effect.CREATE:
        numbers = range(1, len(blobs.KEY_PART_SIZES) + 1)
        parts = [await card.command(Instruction.READ_KEY_PART, p1=number) for number in numbers]
        answers[0] = replace(first, blob=first.blob + b"".join(parts))
    return answers


async def reseal_object(card: Card, tenant: bytes, object_id: bytes, blob: bytes) -> bytes | None:
    """The blob under the card's present keys, or None if any piece of it does not open."""
    try:
        head, parts = blobs.split(blob)
    except InvalidInputError:
        return None
    pieces = [object_id + tenant + head + part for part in (b"", *parts)]
    return await _reseal(card, enumerate(pieces))


async def reseal_context(card: Card, sealed: bytes) -> bytes | None:
    return await _reseal(card, [(ObjectType.CONTEXT, sealed)])


async def _reseal(card: Card, pieces: Iterable[tuple[int, bytes]]) -> bytes | None:
    try:
        return b"".join([await card.command(Instruction.RESEAL, it, p1) for p1, it in pieces])
    except CardError as error:
        if error.status in _UNOPENED:
            return None
        raise
