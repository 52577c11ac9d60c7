"""The card's part of oblivious evaluation: it multiplies points by a key, and a key by a factor."""

from collections.abc import Sequence
from dataclasses import replace

from cardhive.client._entry import Entry
from cardhive.client._keys.checking import Checker
from cardhive.client._keys.records import key_of, require_usage, with_public
from cardhive.client._keys.using import asking
from cardhive.client._names import Label
from cardhive.client._objects import Objects
from cardhive.client._types import Key
from cardhive.protocol.codes import Flag, ObjectType, Operation, Right, Size, Usage
from cardhive.protocol.errors import IntegrityError
from cardhive.protocol.payloads import Creation


class Curve:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    async def multiply(self, entry: Entry, points: Sequence[bytes]) -> list[bytes]:
        """One or two uncompressed points. A card without full-point ECDH gives each x alone."""

        def split(result: bytes) -> list[bytes]:
            size, rest = divmod(len(result), len(points))
            if rest or size not in (Size.SCALAR, Size.POINT):
                raise IntegrityError("a card's products have the wrong length")
            return [result[at : at + size] for at in range(0, len(result), size)]

        def same(one: bytes, other: bytes) -> bool:
            shorter, longer = map(split, sorted([one, other], key=len))
            return shorter in (longer, [point[1 : 1 + Size.SCALAR] for point in longer])

        self._objects.session.require(Right.EVALUATE)
        require_usage(entry, Usage.OPRF, Usage.UPDATABLE)
        ask = asking(self._objects, entry, Operation.EVALUATE, b"".join(points))
        return split(await Checker(self._objects.session).compared(ask, same))

    async def rescale(self, entry: Entry, new_id: str, factor: int, order: bytes) -> Key:
        """Make the key `new_id`, on the signed `protocol.keys.rescale_order`. The old one stays."""
        self._objects.session.require(Right.GENERATE)
        require_usage(entry, Usage.UPDATABLE)
        await self._objects.describe(entry)  # This restores it to a controller that lost it.
        payload = factor.to_bytes(Size.SCALAR) + order
        new, _ = await self._objects.create(
            Operation.RESCALE,
            Label(kind="key", id=new_id),
            Creation(ObjectType.P256, entry.terms, Flag(entry.flags), entry.expiry),
            b"",
            with_public,
            amend=lambda request: replace(request, payload=payload, source=entry.object_id),
        )
        return key_of(new)
