"""RSA keys."""

import hashlib
from dataclasses import replace
from typing import cast

from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicNumbers
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from cardhive.client import _input
from cardhive.client._names import Label
from cardhive.client._objects import Objects, clock
from cardhive.client._types import Key, KeyType, KeyUsage, SignatureHash, SignatureScheme
from cardhive.client._witness import Entry
from cardhive.protocol import payloads
from cardhive.protocol.codes import Flag, Hash, ObjectType, Operation, Right, Scheme, Usage
from cardhive.protocol.errors import InvalidInputError
from cardhive.protocol.payloads import Creation

_EXPONENT = 65537


def key_of(entry: Entry) -> Key:
    return Key(
        id=entry.id,
        type=cast(KeyType, ObjectType(entry.type).name.lower()),
        usage=cast(KeyUsage, Usage(entry.terms[0]).name.lower()),
        public_key_pem=entry.public_key or "",
        metered=entry.metered,
        own_budget=Flag.OWN_ACCOUNT in Flag(entry.flags),
        expires_at=entry.expiry or None,
    )


def with_modulus(entry: Entry, modulus: bytes) -> Entry:
    key = RSAPublicNumbers(_EXPONENT, int.from_bytes(modulus)).public_key()
    pem = key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    return replace(entry, public_key=pem.decode())


class Keys:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    async def generate(self, label: Label, creation: Creation) -> Key:
        self._objects.session.require(Right.GENERATE)
        entry, _ = await self._objects.create(
            Operation.GENERATE_KEY, label, creation, b"", with_modulus
        )
        return key_of(entry)

    async def sign(self, name: str, digest: bytes, scheme: str, hash_name: str) -> bytes:
        self._objects.session.require(Right.SIGN)
        scheme_code = Scheme[_input.choice("scheme", scheme, SignatureScheme)]
        hash_code = Hash[_input.choice("hash", hash_name, SignatureHash)]
        size = hashlib.new(hash_name).digest_size
        if not isinstance(digest, bytes) or len(digest) != size:
            raise InvalidInputError(f"a {hash_name} digest has {size} bytes")
        entry = await self._objects.get("key", name)
        payload = payloads.sign(scheme_code, hash_code, digest)
        return (await self._objects.use(entry, Operation.SIGN, clock(), payload)).require_ok()
