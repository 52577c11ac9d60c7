"""Evaluating, wrapping and unwrapping, with the keys of one hive."""

import os

from cardhive.client._keys.curve import Curve
from cardhive.client._kms import oprf
from cardhive.client._kms.epochs import Epoch, epochs_of
from cardhive.client._kms.errors import OldEpochError, WrongKeyError
from cardhive.client._kms.group import SIZE, Point
from cardhive.client._kms.header import Header, Kind
from cardhive.client._kms.updatable import DataKey, Unwrapping, WrappingKey, new_header
from cardhive.client._objects import Objects
from cardhive.protocol.errors import InvalidInputError, NotFoundError


class Kms:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._curve = Curve(objects)

    async def evaluate(self, id: str, element: bytes) -> bytes:
        point = Point.decode(element)
        key = await self._newest(id)
        if key.kind is not Kind.OPRF:
            raise InvalidInputError("only a key of usage oprf evaluates, and this one is updatable")
        return (await self._multiply(key, point)).compressed

    async def wrap(self, id: str, object_id: bytes | str | None) -> DataKey:
        key = await self._newest(id)
        if key.kind is Kind.UPDATABLE:
            if object_id is not None:
                raise InvalidInputError("an updatable key takes no object_id")
            return _wrapping_key(id, key).wrap_data_key()
        if object_id is None:
            raise InvalidInputError("an OPRF key needs an object_id")
        return DataKey(await self._verified_oprf(key, oprf.input_of(object_id)))

    async def unwrap(self, id: str, object_id: bytes | str | None, wrapped: bytes | None) -> bytes:
        if wrapped is not None and object_id is None:
            return await self.open(Header.decode(wrapped), id)
        if wrapped is not None or object_id is None:
            raise InvalidInputError("give either object_id or wrapped")
        key = await self._newest(id)
        if key.kind is not Kind.OPRF:
            raise InvalidInputError("an updatable key takes wrapped, and no object_id")
        return await self._oprf(key, oprf.input_of(object_id))

    async def new_header(self, id: str) -> tuple[Header, bytes]:
        """A file's header and data key. Its object id is random, so that the file may be moved."""
        key = await self._newest(id)
        if key.kind is Kind.UPDATABLE:
            return new_header(_wrapping_key(id, key))
        header = Header(Kind.OPRF, id, key.number, key.public_key.fingerprint, os.urandom(SIZE))
        return header.sealed(await self._verified_oprf(key, header.value))

    async def open(self, header: Header, id: str | None = None) -> bytes:
        """The data key. Without `id`, the header says which key to use."""
        key = await self._key_of(header, id)
        if key.kind is Kind.OPRF:
            return header.data_key(await self._oprf(key, header.value))
        unwrapping = Unwrapping(header)
        (answer,) = await self._curve.multiply(key.entry, [unwrapping.element.uncompressed])
        return unwrapping.data_key(answer)

    async def _newest(self, id: str) -> Epoch:
        return (await epochs_of(self._objects, id))[-1]

    async def _key_of(self, header: Header, asked: str | None) -> Epoch:
        id = header.key if asked is None else asked
        try:
            epochs = await epochs_of(self._objects, id)
        except (NotFoundError, InvalidInputError):
            if asked is not None:
                raise
            raise WrongKeyError(
                f"wrong key: it was made under {id!r}, and this tenant has no such key"
            ) from None
        for epoch in epochs:
            if header.is_under(epoch.kind, epoch.public_key):
                return epoch
        if (header.kind, header.key) == (Kind.UPDATABLE, id) and epochs[0].kind is header.kind:
            where = f"it is at epoch {header.epoch} of {id!r}, and the key is at epoch"
            if header.epoch < epochs[0].number:
                raise OldEpochError(
                    f"old epoch: {where} {epochs[-1].number}. Update it with the factors since"
                )
            if header.epoch > epochs[-1].number:
                raise WrongKeyError(f"wrong key: {where} {epochs[-1].number}")
        raise header.wrong_key(id)

    async def _oprf(self, key: Epoch, data: bytes) -> bytes:
        blinding = oprf.Blinding(data)
        return blinding.finalize(await self._multiply(key, blinding.element))

    async def _verified_oprf(self, key: Epoch, data: bytes) -> bytes:
        """Data that was encrypted under a wrong answer could never be opened again."""
        blinding = oprf.Blinding(data)
        challenge = oprf.Challenge(blinding.element)
        answers = await self._curve.multiply(key.entry, challenge.points)
        return blinding.finalize(challenge.verified(answers, key.public_key))

    async def _multiply(self, key: Epoch, element: Point) -> Point:
        (answer,) = await self._curve.multiply(key.entry, [element.uncompressed])
        if oprf.is_whole(answer):
            return oprf.point_of(answer)
        second = None
        if neighbour := oprf.neighbour(element):
            # This may reach a card of the other kind.
            (second,) = await self._curve.multiply(key.entry, [neighbour.uncompressed])
        return oprf.settle(element, answer, second, key.public_key)


def _wrapping_key(id: str, key: Epoch) -> WrappingKey:
    return WrappingKey(id, key.number, key.public_key, key.entry.expiry or None)
