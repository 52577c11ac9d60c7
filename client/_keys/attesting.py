"""A card's word that a key was made inside the hive."""

import os

from cardhive.client import _input
from cardhive.client._keys.records import public_key_of
from cardhive.client._objects import Objects, clock
from cardhive.protocol.attestation import Attestation
from cardhive.protocol.codes import Flag, Operation, Size
from cardhive.protocol.errors import InvalidInputError


async def attest(objects: Objects, name: str, challenge: bytes | None) -> bytes:
    challenge = os.urandom(Size.HASH) if challenge is None else challenge
    _input.sized("a challenge", challenge, range(Size.HASH, Size.HASH + 1))
    entry = await objects.get("key", name)
    if Flag.IMPORTED in Flag(entry.flags):
        raise InvalidInputError("this key was imported, so no card can say that it made it")
    public_key = public_key_of(entry.public_key)
    result = (await objects.use(entry, Operation.ATTEST, clock(), challenge)).require_ok()
    attestation = Attestation.of(challenge, result, public_key)
    attestation.verify(await objects.session.transcript())
    return attestation.to_file()
