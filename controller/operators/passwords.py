"""Operators' passwords under Argon2id, and the random tokens that stand in for them."""

import asyncio
import hashlib
import secrets
from unicodedata import normalize

from cryptography.exceptions import InvalidKey
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

from cardhive.protocol.errors import OverloadedError

# RFC 9106's second recommended option. Each hash names its own, so these can rise.
_MEMORY_KIB, _PASSES, _LANES = 64 * 1024, 3, 4
_MAX_WAITING = 8


class Hasher:
    """Hashes one password at a time, so that logins take at most one core from the cards."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def hash(self, password: str) -> str:
        return await self._run(password, None)

    async def matches(self, password: str, stored: str | None) -> bool:
        """It takes as long when nothing is stored, so as not to tell which names exist."""
        return await self._run(password, stored) == stored

    async def _run(self, password: str, stored: str | None) -> str:
        if self._waiting > _MAX_WAITING:
            raise OverloadedError("too many passwords wait to be checked")
        self._waiting += 1
        try:
            async with self._turn:
                # Keyboards differ in how they spell an accented letter.
                secret = normalize("NFKC", password).encode()
                return await asyncio.to_thread(_hash, secret, stored)
        finally:
            self._waiting -= 1


def _hash(secret: bytes, stored: str | None) -> str:
    """A new hash, or else the stored one if it matches and nothing if it does not."""
    if stored is None:
        salt = secrets.token_bytes(16)
        argon2 = Argon2id(
            salt=salt, length=32, iterations=_PASSES, lanes=_LANES, memory_cost=_MEMORY_KIB
        )
        return argon2.derive_phc_encoded(secret)
    try:
        Argon2id.verify_phc_encoded(secret, stored)
    except InvalidKey:
        return ""
    return stored


def new_token() -> str:
    return secrets.token_urlsafe(32)


def digest(purpose: str, text: str) -> bytes:
    """What the database keeps of a token, so that a copy of it lets nobody in."""
    return hashlib.sha256(f"cardhive {purpose}\0{text}".encode()).digest()
