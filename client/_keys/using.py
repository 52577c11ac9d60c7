"""Signing, decryption, key agreement, MACs, key wrap and randomness."""

import hashlib
from functools import partial

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.asymmetric.utils import Prehashed

from cardhive.client import _input
from cardhive.client._entry import Entry
from cardhive.client._keys.checking import Ask, Checker
from cardhive.client._keys.records import public_key_of, require_usage
from cardhive.client._objects import Objects, clock
from cardhive.client._session import Request
from cardhive.client._types import OaepHash, SignatureHash, SignatureScheme
from cardhive.protocol import keys
from cardhive.protocol.codes import Hash, ObjectType, Operation, Right, Scheme, Size, Usage
from cardhive.protocol.errors import DecryptionError, InvalidInputError

_MAX_LABEL_SIZE = 4096
_WRAP_OVERHEAD = 8
_ALGORITHMS = {"sha256": hashes.SHA256(), "sha384": hashes.SHA384(), "sha512": hashes.SHA512()}


def asking(objects: Objects, entry: Entry, operation: Operation, payload: bytes) -> Ask:
    return lambda avoid: objects.use(entry, operation, clock(), payload, avoid=avoid)


def uncompressed(point: bytes) -> bytes:
    try:
        key = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point)
    except (ValueError, TypeError):
        raise InvalidInputError("this is not a SEC1 point on P-256") from None
    return keys.public_bytes(key)


class Uses:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._checker = Checker(objects.session)

    async def sign(self, name: str, digest: bytes, scheme: str | None, hash_name: str) -> bytes:
        hash_code = Hash[_input.choice("hash", hash_name, SignatureHash)]
        size = hashlib.new(hash_name).digest_size
        if not isinstance(digest, bytes) or len(digest) != size:
            raise InvalidInputError(f"a {hash_name} digest has {size} bytes")
        if scheme is not None:
            _input.choice("scheme", scheme, SignatureScheme)
        entry = await self._key(name, Right.SIGN, Usage.SIGN)
        offered = ["ecdsa"] if entry.type == ObjectType.P256 else ["pkcs1", "pss"]
        if (scheme := scheme or offered[0]) not in offered:
            raise InvalidInputError(f"this key signs with {' or '.join(offered)}, not {scheme}")
        payload = keys.signing(Scheme[scheme.upper()], hash_code, digest)
        return await self._checker.verified(
            asking(self._objects, entry, Operation.SIGN, payload),
            partial(verifies, public_key_of(entry.public_key), scheme, hash_name, digest),
        )

    async def decrypt(self, name: str, ciphertext: bytes, hash_name: str, label: bytes) -> bytes:
        hash_code = Hash[_input.choice("hash", hash_name, OaepHash)]
        _input.sized("a label", label, range(_MAX_LABEL_SIZE + 1))
        entry = await self._key(name, Right.DECRYPT, Usage.DECRYPT)
        public = public_key_of(entry.public_key)
        assert isinstance(public, RSAPublicKey)
        if not isinstance(ciphertext, bytes):
            raise InvalidInputError("a ciphertext must be bytes")
        plaintext = None
        fits = len(ciphertext) == public.key_size // 8
        if fits and int.from_bytes(ciphertext) < public.public_numbers().n:
            payload = keys.decryption(ciphertext, hash_code, label)
            plaintext = keys.decrypted(await self._compared(entry, Operation.DECRYPT, payload))
        if plaintext is None:
            raise DecryptionError("the ciphertext does not decrypt with this key, hash and label")
        return plaintext

    async def derive(self, name: str, peer: bytes) -> bytes:
        entry = await self._key(name, Right.DERIVE, Usage.DERIVE)
        return await self._compared(entry, Operation.DERIVE, uncompressed(peer))

    async def mac(self, name: str, data: bytes, hash_name: str) -> bytes:
        hash_code = Hash[_input.choice("hash", hash_name, SignatureHash)]
        _input.sized("a MAC's message", data, range(keys.MAX_MAC_MESSAGE_SIZE + 1))
        entry = await self._key(name, Right.MAC, Usage.MAC)
        return await self._compared(entry, Operation.MAC, bytes([hash_code]) + data)

    async def wrap(self, name: str, key: bytes) -> bytes:
        _input.sized("a key to wrap", key, keys.WRAPPED_KEY_SIZES)
        entry = await self._key(name, Right.WRAP, Usage.WRAP)
        return await self._compared(entry, Operation.WRAP, key)

    async def unwrap(self, name: str, wrapped: bytes) -> bytes:
        if not isinstance(wrapped, bytes):
            raise InvalidInputError("a wrapped key must be bytes")
        entry = await self._key(name, Right.UNWRAP, Usage.WRAP)
        key = None
        if len(wrapped) - _WRAP_OVERHEAD in keys.WRAPPED_KEY_SIZES:
            key = keys.unwrapped(await self._compared(entry, Operation.UNWRAP, wrapped))
        if key is None:
            raise DecryptionError("this was not wrapped with this key, or it is damaged")
        return key

    async def random(self, count: int) -> bytes:
        payload = _input.number("count", count, 1, keys.MAX_RANDOM_SIZE).to_bytes(2)
        request = Request(Operation.RANDOM, bytes(Size.OBJECT), None, clock(), payload)
        return (await self._objects.session.send(request)).require_ok()

    async def _key(self, name: str, right: Right, usage: Usage) -> Entry:
        self._objects.session.require(right)
        entry = await self._objects.get("key", name)
        require_usage(entry, usage)
        return entry

    async def _compared(self, entry: Entry, operation: Operation, payload: bytes) -> bytes:
        return await self._checker.compared(asking(self._objects, entry, operation, payload))


def verifies(
    key: keys.PublicKey, scheme: str, hash_name: str, digest: bytes, signature: bytes
) -> bool:
    algorithm = _ALGORITHMS[hash_name]
    try:
        if not isinstance(key, RSAPublicKey):
            key.verify(signature, digest, ec.ECDSA(Prehashed(algorithm)))
        elif scheme == "pss":
            pss = padding.PSS(padding.MGF1(algorithm), padding.PSS.DIGEST_LENGTH)
            key.verify(signature, digest, pss, Prehashed(algorithm))
        else:
            key.verify(signature, digest, padding.PKCS1v15(), Prehashed(algorithm))
    except InvalidSignature:
        return False
    return True
