"""P-256 private keys as PKCS #8 text.

The library's own key derivation for PKCS #8 is cheap to guess against. So a passphrase first goes
through scrypt, whose salt stands on a line before the PEM.
"""

import os
import re

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ec import SECP256R1
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from cardhive.protocol.crypto import PrivateKey
from cardhive.protocol.errors import InvalidInputError

_SALT_LINE = re.compile(rb"scrypt-17-8-1 ([0-9a-f]{32})\n")


def to_pem(key: PrivateKey, passphrase: bytes | None = None) -> bytes:
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    if not passphrase:
        return key.private_bytes(pem, pkcs8, serialization.NoEncryption())
    salt = os.urandom(16).hex().encode()
    encryption = serialization.BestAvailableEncryption(_stretched(passphrase, salt))
    return b"scrypt-17-8-1 %s\n" % salt + key.private_bytes(pem, pkcs8, encryption)


def is_encrypted(pem: bytes) -> bool:
    return bool(_SALT_LINE.match(pem))


def _stretched(passphrase: bytes, salt: bytes) -> bytes:
    return Scrypt(salt, length=32, n=2**17, r=8, p=1).derive(passphrase).hex().encode()


def from_pem(pem: bytes, what: str, passphrase: bytes | None = None) -> PrivateKey:
    if passphrase and (salted := _SALT_LINE.match(pem)):
        passphrase = _stretched(passphrase, salted[1])
    try:
        key = serialization.load_pem_private_key(pem, passphrase)
    except TypeError:
        cause = "has no passphrase" if passphrase else "needs its passphrase"
        raise InvalidInputError(f"{what} {cause}") from None
    except (ValueError, UnsupportedAlgorithm):
        cause = "is damaged, or the passphrase is wrong" if passphrase else "holds no private key"
        raise InvalidInputError(f"{what} {cause}") from None
    if not isinstance(key, PrivateKey) or not isinstance(key.curve, SECP256R1):
        raise InvalidInputError(f"{what} is not a P-256 key")
    return key
