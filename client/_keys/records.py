"""What the witness keeps of a key's public half, and what the SDK shows of it."""

from dataclasses import replace
from functools import lru_cache
from typing import cast

from cryptography.hazmat.primitives import serialization

from cardhive.client._entry import Entry
from cardhive.client._types import Key, KeyUsage, StoredKeyType
from cardhive.protocol import keys
from cardhive.protocol.codes import Flag, ObjectType, Usage
from cardhive.protocol.errors import InvalidInputError
from cardhive.protocol.keys import PublicKey


def usage_of(entry: Entry) -> Usage:
    return Usage(entry.terms[0])


def require_usage(entry: Entry, *allowed: Usage) -> None:
    """The card checks this too, but cannot say what the key is for."""
    if (usage := usage_of(entry)) not in allowed:
        wanted = " or ".join(each.name.lower() for each in allowed)
        raise InvalidInputError(f"this key's usage is {usage.name.lower()}, not {wanted}")


def key_of(entry: Entry) -> Key:
    return Key(
        id=entry.id,
        type=cast(StoredKeyType, ObjectType(entry.type).name.lower()),
        usage=cast(KeyUsage, usage_of(entry).name.lower()),
        public_key_pem=None if usage_of(entry) is Usage.MODEXP else entry.public_key,
        imported=Flag.IMPORTED in Flag(entry.flags),
        metered=entry.metered,
        own_budget=Flag.OWN_ACCOUNT in Flag(entry.flags),
        expires_at=entry.expiry or None,
    )


def with_public(entry: Entry, public: bytes) -> Entry:
    """A key pair's is kept as PEM, and an exponent's modulus in hex."""
    if entry.type not in keys.WARM_TYPES:
        return entry
    if usage_of(entry) is Usage.MODEXP:
        return replace(entry, public_key=public.hex())
    key = keys.public_key(ObjectType(entry.type), entry.terms, public)
    return replace(entry, public_key=pem_of(key))


def pem_of(key: PublicKey) -> str:
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_bytes(serialization.Encoding.PEM, form).decode()


@lru_cache(maxsize=256)
def public_key_of(pem: str | None) -> PublicKey:
    if pem is None:
        raise InvalidInputError("this key has no public half")
    return cast(PublicKey, serialization.load_pem_public_key(pem.encode()))
