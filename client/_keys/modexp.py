"""Modular exponentiation, with a stored exponent or with one that comes with the call."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cardhive.client._keys.checking import Checker
from cardhive.client._keys.records import require_usage
from cardhive.client._keys.spreading import MAX_ITEMS, all_of, capabilities, spread
from cardhive.client._keys.using import asking
from cardhive.client._objects import Objects, clock
from cardhive.client._session import Request
from cardhive.protocol import keys
from cardhive.protocol.codes import Operation, Right, Size, Usage
from cardhive.protocol.errors import InvalidInputError
from cardhive.protocol.keys import Material
from cardhive.protocol.payloads import Creation

_MAX_OPERAND_BITS = 16384
_LOOSE_SECONDS = 3600


def operand(name: str, value: int) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or value < 0:
        raise InvalidInputError(f"{name} must be a whole number, and not negative")
    if value.bit_length() > _MAX_OPERAND_BITS:
        raise InvalidInputError(f"{name} has more than {_MAX_OPERAND_BITS} bits")
    return value


def _filling(modulus: int, exponent: int, sizes: Sequence[int]) -> int:
    """An engine takes only an odd modulus of its own length, so a shorter one is multiplied."""
    if operand("a modulus", modulus) < 3 or modulus % 2 == 0:
        raise InvalidInputError("a modulus must be odd, and at least 3")
    for bits in sizes:
        multiple = modulus * (-(-(1 << bits - 1) // modulus) | 1)
        if multiple.bit_length() == bits >= operand("an exponent", exponent).bit_length():
            return multiple
    offered = ", ".join(map(str, sizes)) or "none"
    raise InvalidInputError(f"the modulus or the exponent is too long. Bits offered: {offered}")


class Modexp:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._session = objects.session
        self._checker = Checker(objects.session)

    async def sizes(self) -> list[int]:
        offered = (await capabilities(self._session)).key_types
        return [bits for bits, it in keys.MODEXP_TYPES.items() if offered.get(it.name.lower())]

    async def stored(self, name: str, bases: Sequence[int]) -> list[int]:
        self._session.require(Right.MODEXP)
        entry = await self._objects.get("key", name)
        require_usage(entry, Usage.MODEXP)
        modulus = bytes.fromhex(entry.public_key or "")
        asks = [
            asking(self._objects, entry, Operation.MODEXP, base.to_bytes(len(modulus)))
            for base in (operand("a base", it) % int.from_bytes(modulus) for it in bases)
        ]
        calls = [partial(self._checker.compared, ask) for ask in asks]
        return [int.from_bytes(it) for it in all_of(await spread(self._session, calls))]

    async def loose(
        self, powers: Sequence[tuple[int, int]], bases: Sequence[int]
    ) -> list[list[int]]:
        """For each modulus and exponent, the power of every base."""
        self._session.require(Right.MODEXP)
        if max(len(powers), 1) * max(len(bases), 1) > MAX_ITEMS:
            raise InvalidInputError(f"a call has at most {MAX_ITEMS} results")
        bases = [operand("a base", base) for base in bases]
        # With no card ready, the request itself gives the better error.
        sizes = await self.sizes() or list(keys.MODEXP_TYPES)
        filled = [(_filling(modulus, exponent, sizes), exponent) for modulus, exponent in powers]
        if not bases:
            return [[] for _ in powers]
        preparing = [partial(self._prepare, *each) for each in filled]
        requests = all_of(await spread(self._session, preparing))
        calls = [
            partial(self._raise, request, base, modulus)
            for request, (modulus, _) in zip(requests, powers, strict=True)
            for base in bases
        ]
        results = all_of(await spread(self._session, calls))
        return [results[at : at + len(bases)] for at in range(0, len(results), len(bases))]

    async def _prepare(self, modulus: int, exponent: int) -> Request | None:
        """Has a card seal them, to come with each request. No engine takes the exponent zero."""
        if not exponent:
            return None
        material = Material.of_exponent(modulus, exponent)
        secret, parts = material.packed()
        terms, flags = keys.terms(material.type, Usage.MODEXP), self._session.context.terms.flags
        payload = Creation(material.type, terms, flags, clock() + _LOOSE_SECONDS).encode() + secret
        request = Request(
            Operation.PREPARE_MODEXP, os.urandom(Size.OBJECT), None, clock(), payload, parts=parts
        )
        reply = await self._session.send(request)
        instance, blob = reply.require_ok(), reply.delivery.blob
        return Request(
            Operation.MODEXP, request.object_id, instance, 0, blob=blob, key_type=material.type
        )

    async def _raise(self, prepared: Request | None, base: int, modulus: int) -> int:
        if prepared is None or prepared.key_type is None:
            return 1
        payload = (base % modulus).to_bytes(keys.MODULUS_SIZES[prepared.key_type])
        request = replace(prepared, now=clock(), payload=payload)
        result = await self._checker.compared(
            lambda avoid: self._session.send(replace(request, avoid=avoid))
        )
        return int.from_bytes(result) % modulus
