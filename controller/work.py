"""What cards are asked to do, and how a turn's worth of it becomes commands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cardhive.protocol import blob as blobs
from cardhive.protocol.batch import Answer, decode_answers, field
from cardhive.protocol.card import Card, CardError
from cardhive.protocol.channel import SealedRequest
from cardhive.protocol.codes import Effect, Field, Instruction, Operation, Status
from cardhive.protocol.context import ContextTerms
from cardhive.protocol.tenancy import Order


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

    def encode(self, *, key_warm: bool) -> bytes:
        fields = []
        if not self.request.operation.uses_warm_key:
            fields = [field(Field.BLOB, self.head)] if self.head else []
        elif not key_warm:
            fields = [field(Field.KEY_HEAD, self.request.object_id + self.head)]
            fields += [field(Field.KEY_PART, part) for part in self.parts]
        return b"".join([*fields, field(Field.REQUEST, self.request.encoded)])


async def execute(
    card: Card, batch: Sequence[CardRequest], slot: int, *, context_warm: bool, key_warm: bool
) -> list[Answer | int]:
    """Run requests of one context. Each gets an answer, or the status word that refused it."""
    data = b"" if context_warm else field(Field.CONTEXT, batch[0].caller.sealed)
    data += b"".join(each.encode(key_warm=key_warm) for each in batch)
    try:
        answers = decode_answers(await card.command(Instruction.EXECUTE, data, slot), len(batch))
    except CardError as error:
        if error.status not in (Status.BAD_CONTEXT, Status.UNKNOWN_FORMAT, Status.SLOT_COLD):
            raise
        answers = [error.status] * len(batch)

    first = answers[0]
    # What is warm is only ever a guess. If the card disagrees, it gets everything.
    if (first == Status.SLOT_COLD and context_warm) or (first == Status.KEY_COLD and key_warm):
        return await execute(card, batch, slot, context_warm=False, key_warm=False)
    generated = batch[0].request.operation is Operation.GENERATE_KEY
    if generated and isinstance(first, Answer) and first.effect is Effect.CREATE:
        numbers = range(1, len(blobs.KEY_PART_SIZES) + 1)
        parts = [await card.command(Instruction.READ_KEY_PART, p1=number) for number in numbers]
        answers[0] = replace(first, blob=first.blob + b"".join(parts))
    return answers
