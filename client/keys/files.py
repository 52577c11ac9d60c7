"""Private keys as people have them: PEM or DER of PKCS #1, #8 or SEC1, PKCS #12, and OpenSSH's."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, cast

from cryptography.exceptions import InvalidTag, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import pkcs12

from cardhive.host.text import tidy_pem
from cardhive.protocol.errors import InvalidInputError
from cardhive.protocol.keys import Material

MAX_KEY_FILE_BYTES = 64 * 1024

# A SEQUENCE of up to 64 KiB starts with version 3, which only PKCS #12 has.
_PKCS12_VERSION = b"\x02\x01\x03"
_PEM_KEY = re.compile(
    rb"^-----BEGIN ([A-Z ]*PRIVATE KEY)-----\n(?:(?!-----).*\n)+-----END \1-----$", re.MULTILINE
)
_RUN_TOGETHER = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----.")
_SCALAR_SIZES = (32, 48, 66)
_MULTI_PRIME_FIELDS = 10
_NO_PASSPHRASE = "the key has no passphrase"
_NEEDS_PASSPHRASE = "the key is encrypted, and needs its passphrase"
_WRONG_PASSPHRASE = "the passphrase is wrong, or the key is damaged"
_DAMAGED = "this is no private key, or a damaged one"


def read_key(data: bytes, passphrase: bytes | None) -> Material:
    key = open_key(data, passphrase)
    material = Material.of(key)
    if isinstance(key, RSAPrivateKey):
        # This is slow for a huge key, so it waited for the check of the size.
        try:
            key.private_numbers().private_key()
        except ValueError:
            raise InvalidInputError("the RSA key is damaged: its numbers do not fit") from None
    return material


def open_key(data: bytes, passphrase: bytes | None) -> PrivateKeyTypes:
    """It leaves an RSA key's numbers unchecked."""
    if len(data) > MAX_KEY_FILE_BYTES:
        raise InvalidInputError(f"a key file has at most {MAX_KEY_FILE_BYTES} bytes")
    try:
        return _load(data, passphrase or None)
    except UnsupportedAlgorithm:
        raise InvalidInputError(
            "the key's curve, algorithm or encryption is not supported: "
            "cards take RSA, P-256 and P-384"
        ) from None


def _load(data: bytes, passphrase: bytes | None) -> PrivateKeyTypes:
    if data[:1] == b"\x30" and _PKCS12_VERSION in (data[2:5], data[3:6], data[4:7]):
        return _from_pkcs12(data, passphrase)
    if b"-----BEGIN " not in (text := tidy_pem(data)):
        return _parse(_from_der, data, passphrase)
    if _RUN_TOGETHER.search(text):
        raise InvalidInputError(
            "the PEM text has lost its line breaks, which have become spaces or other "
            "characters: copy it again from the original file"
        )
    if len(blocks := list(_PEM_KEY.finditer(text))) != 1:
        raise InvalidInputError(f"the PEM text must hold one whole private key, not {len(blocks)}")
    load = _from_openssh if blocks[0][1].startswith(b"OPENSSH") else _from_pem
    return _parse(load, blocks[0][0], passphrase)


def _parse(
    load: Callable[[bytes, bytes | None], PrivateKeyTypes], data: bytes, passphrase: bytes | None
) -> PrivateKeyTypes:
    try:
        return load(data, passphrase)
    except InvalidInputError:
        raise
    except TypeError:
        cause = _NO_PASSPHRASE if passphrase else _NEEDS_PASSPHRASE
    except (ValueError, InvalidTag, NotImplementedError):
        cause = _WRONG_PASSPHRASE if passphrase else _DAMAGED
    raise InvalidInputError(cause)


def _from_openssh(block: bytes, passphrase: bytes | None) -> PrivateKeyTypes:
    with warnings.catch_warnings(action="ignore"):  # Of DSA, which is refused later.
        key = serialization.load_ssh_private_key(
            block, passphrase, unsafe_skip_rsa_key_validation=True
        )
    return cast(PrivateKeyTypes, key)


def _from_pem(block: bytes, passphrase: bytes | None) -> PrivateKeyTypes:
    """The content says which format it has. Programs write the wrong label, and OpenSSL agrees."""
    from Cryptodome.IO import PEM  # It is slow to load, and most commands never need it.

    if b"Proc-Type:" in block and not passphrase:
        raise TypeError  # As `cryptography` does.
    try:
        der, _, was_encrypted = PEM.decode(block.decode(), passphrase)
    except IndexError:
        raise ValueError from None
    return _from_der(der, None if was_encrypted else passphrase)


def _from_der(der: bytes, passphrase: bytes | None) -> PrivateKeyTypes:
    try:
        return serialization.load_der_private_key(
            der, passphrase, unsafe_skip_rsa_key_validation=True
        )
    except ValueError:
        with suppress(TypeError, IndexError):
            for mended in _with_whole_scalar(der, passphrase):
                with suppress(ValueError):
                    return serialization.load_der_private_key(mended, None)
        raise


def _with_whole_scalar(der: bytes, passphrase: bytes | None) -> Iterator[bytes]:
    """A SEC1 key, bare or in PKCS #8, with its scalar at each curve's width.

    Some programs write the scalar as a number: without its leading zeros, or with one more.
    """
    from Cryptodome.IO import PKCS8
    from Cryptodome.Util.asn1 import DerOctetString, DerSequence

    algorithm: str | None = None
    curve: Any = None
    with suppress(ValueError):
        algorithm, der, curve = PKCS8.unwrap(der, passphrase)
    fields: Any = DerSequence().decode(der)
    if len(fields) == _MULTI_PRIME_FIELDS and fields[0] == 1:  # `cryptography` gives no cause.
        raise InvalidInputError("cards take only RSA keys that have two primes")
    scalar = DerOctetString().decode(fields[1]).payload.lstrip(b"\0")
    for size in _SCALAR_SIZES:
        fields[1] = DerOctetString(scalar.rjust(size, b"\0")).encode()
        sec1 = fields.encode()
        yield PKCS8.wrap(sec1, algorithm, key_params=curve) if algorithm else sec1


def _from_pkcs12(data: bytes, passphrase: bytes | None) -> PrivateKeyTypes:
    try:
        with warnings.catch_warnings(action="ignore"):  # Windows writes BER, which works.
            key = pkcs12.load_pkcs12(data, passphrase).key
    except ValueError:
        cause = _WRONG_PASSPHRASE if passphrase else f"{_NEEDS_PASSPHRASE}, or it is damaged"
        raise InvalidInputError(cause) from None
    if key is None:
        raise InvalidInputError("the PKCS #12 file holds no private key")
    return key
