"""The SDK's methods on keys."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

from cardhive.client import _input
from cardhive.client._keys.attesting import attest
from cardhive.client._keys.files import read_key
from cardhive.client._keys.making import NewKey
from cardhive.client._keys.modexp import Modexp, operand
from cardhive.client._keys.records import key_of
from cardhive.client._keys.spreading import spread
from cardhive.client._keys.using import Uses
from cardhive.client._objects import Objects, expiry_of
from cardhive.client._types import (
    Call,
    Key,
    KeyOperation,
    KeyType,
    KeyUsage,
    OaepHash,
    Page,
    SignatureHash,
    SignatureScheme,
)
from cardhive.protocol.codes import Flag, ObjectType, Usage
from cardhive.protocol.errors import CardhiveError, InvalidInputError
from cardhive.protocol.keys import Material


class KeyMethods(ABC):
    @property
    @abstractmethod
    def _objects(self) -> Objects: ...

    async def generate_key(
        self,
        id: str,
        type: KeyType = "rsa2048",
        *,
        usage: KeyUsage | None = None,
        own_budget: bool = False,
        expires_at: int | None = None,
    ) -> Key:
        """Have a card make a key, which never exists outside cards. By default a pair signs.

        With `own_budget`, each use costs one of the credits granted to this key alone.
        """
        key_type = ObjectType[_input.choice("type", type, KeyType)]
        return await _new(id, usage, own_budget, expires_at).generate(self._objects, key_type)

    async def import_key(
        self,
        id: str,
        key: bytes | str | PrivateKeyTypes,
        *,
        usage: KeyUsage = "sign",
        passphrase: bytes | str | None = None,
        own_budget: bool = False,
        expires_at: int | None = None,
    ) -> Key:
        """Take a key as PEM, DER or PKCS #12, or for the usages mac and wrap as its bare bytes."""
        new = _new(id, usage, own_budget, expires_at)
        if new.usage in (Usage.MAC, Usage.WRAP):
            if not isinstance(key, bytes) or key.startswith(b"-----BEGIN"):
                raise InvalidInputError(f"a key of usage {usage} is given as its bare bytes")
            material = Material.of_secret(key, Usage(new.usage))
        elif isinstance(key, bytes | str):
            secret = None if passphrase is None else _encoded(passphrase)
            material = await asyncio.to_thread(read_key, _encoded(key), secret)
        else:
            material = Material.of(key)
        return await new.bring_in(self._objects, material)

    async def import_exponent(
        self,
        id: str,
        modulus: int,
        exponent: int,
        *,
        own_budget: bool = False,
        expires_at: int | None = None,
    ) -> Key:
        """Store a secret exponent for `modexp_stored`. It never works with another modulus."""
        material = Material.of_exponent(
            operand("the modulus", modulus), operand("the exponent", exponent)
        )
        return await _new(id, "modexp", own_budget, expires_at).bring_in(self._objects, material)

    async def get_key(self, id: str) -> Key:
        return key_of(await self._objects.get("key", id))

    async def list_keys(self, *, after: str | None = None, limit: int = 100) -> Page[Key]:
        """In order of id."""
        return await self._objects.page("key", after, limit, key_of)

    async def delete_key(self, id: str) -> None:
        await self._objects.delete("key", id)

    async def attest_key(self, id: str, *, challenge: bytes | None = None) -> bytes:
        """A document in which a card states that the key was made inside the hive."""
        return await attest(self._objects, id, challenge)

    async def sign(
        self,
        id: str,
        digest: bytes,
        *,
        scheme: SignatureScheme | None = None,
        hash: SignatureHash = "sha256",
    ) -> bytes:
        """Sign a digest that the caller computed with `hash`: by default with pkcs1 or ecdsa."""
        return await Uses(self._objects).sign(id, digest, scheme, hash)

    async def decrypt(
        self, id: str, ciphertext: bytes, *, hash: OaepHash = "sha256", label: bytes = b""
    ) -> bytes:
        """RSA-OAEP, whose MGF1 has the same hash. Every bad ciphertext is a `DecryptionError`."""
        return await Uses(self._objects).decrypt(id, ciphertext, hash, label)

    async def derive(self, id: str, peer: bytes) -> bytes:
        """ECDH with a SEC1 point. Put the result through a key derivation function."""
        return await Uses(self._objects).derive(id, peer)

    async def mac(self, id: str, data: bytes, *, hash: SignatureHash = "sha256") -> bytes:
        """HMAC of up to 512 bytes."""
        return await Uses(self._objects).mac(id, data, hash)

    async def wrap_key(self, id: str, key: bytes) -> bytes:
        """AES key wrap (RFC 3394) of a data key."""
        return await Uses(self._objects).wrap(id, key)

    async def unwrap_key(self, id: str, wrapped: bytes) -> bytes:
        return await Uses(self._objects).unwrap(id, wrapped)

    async def random(self, count: int) -> bytes:
        """Up to 512 bytes from a card's generator."""
        return await Uses(self._objects).random(count)

    async def batch(self, calls: Sequence[Call]) -> list[bytes | CardhiveError]:
        """Spread up to 1,000 calls over the cards. Each gets its result or its error, in order."""
        return await spread(self._objects.session, [partial(self._run, call) for call in calls])

    async def modexp(self, modulus: int, exponent: int, bases: Sequence[int]) -> list[int]:
        """The power of each base. The modulus is odd, and no longer than `modexp_sizes` allow."""
        return (await self.modexp_many([(modulus, exponent)], bases))[0]

    async def modexp_many(
        self, powers: Sequence[tuple[int, int]], bases: Sequence[int]
    ) -> list[list[int]]:
        """`modexp` for each pair of a modulus and an exponent."""
        return await Modexp(self._objects).loose(powers, bases)

    async def modexp_stored(self, id: str, bases: Sequence[int]) -> list[int]:
        return await Modexp(self._objects).stored(id, bases)

    async def modexp_sizes(self) -> list[int]:
        """The lengths of modulus, in bits, for which a ready card has an engine."""
        return await Modexp(self._objects).sizes()

    async def _run(self, call: Call) -> bytes:
        uses = Uses(self._objects)
        match _input.choice("operation", call.operation, KeyOperation):
            case "SIGN":
                return await uses.sign(call.id, call.data, call.scheme, call.hash)
            case "DECRYPT":
                return await uses.decrypt(call.id, call.data, call.hash, call.label)
            case "DERIVE":
                return await uses.derive(call.id, call.data)
            case "MAC":
                return await uses.mac(call.id, call.data, call.hash)
            case "WRAP":
                return await uses.wrap(call.id, call.data)
            case _:
                return await uses.unwrap(call.id, call.data)


def _new(id: str, usage: str | None, own_budget: bool, expires_at: int | None) -> NewKey:
    return NewKey(
        _input.text("an id", id),
        None if usage is None else Usage[_input.choice("usage", usage, KeyUsage)],
        Flag.OWN_ACCOUNT if own_budget else Flag.NONE,
        expiry_of(expires_at),
    )


def _encoded(text: bytes | str) -> bytes:
    return text.encode(errors="replace") if isinstance(text, str) else text
