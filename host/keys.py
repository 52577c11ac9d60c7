"""P-256 private keys as PKCS #8 text."""

from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ec import SECP256R1

from cardhive.host.files import read_file, write_private
from cardhive.protocol.crypto import PrivateKey
from cardhive.protocol.errors import InvalidInputError

_MAX_KEY_BYTES = 16 * 1024


def to_pem(key: PrivateKey, passphrase: bytes | None = None) -> bytes:
    encryption: serialization.KeySerializationEncryption = serialization.NoEncryption()
    if passphrase:
        encryption = serialization.BestAvailableEncryption(passphrase)
    pkcs8 = serialization.PrivateFormat.PKCS8
    return key.private_bytes(serialization.Encoding.PEM, pkcs8, encryption)


def from_pem(pem: bytes, what: str, passphrase: bytes | None = None) -> PrivateKey:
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


def write_key(path: Path, key: PrivateKey) -> None:
    write_private(path, to_pem(key), replace=False)


def read_key(path: Path) -> PrivateKey:
    return from_pem(read_file(path, limit=_MAX_KEY_BYTES), str(path))
