"""A file's body: Cobblestone-256, the chunked encryption of c2sp.org/chunked-encryption."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag

from cardhive.client._kms.errors import DamagedError
from cardhive.client._kms.header import Header

_BLOCK_BYTES = 256 * 1024

Progress = Callable[[int], None]
"""Is told how many more bytes were read."""


def encrypted(header: Header, key: bytes, source: BinaryIO, progress: Progress) -> Iterator[bytes]:
    cipher = Cobblestone256Encryptor(key, header.context)
    yield header.encode()
    yield from map(cipher.update, _blocks(source, progress))
    yield cipher.finalize()


def decrypted(header: Header, key: bytes, body: BinaryIO, progress: Progress) -> Iterator[bytes]:
    """Only its end shows that nothing was cut off, so nobody may see the pieces before that."""
    cipher = Cobblestone256Decryptor(key, header.context)
    try:
        yield from map(cipher.update, _blocks(body, progress))
        yield cipher.finalize()
    except InvalidTag:
        raise DamagedError("its data is damaged or cut short") from None


def _blocks(source: BinaryIO, progress: Progress) -> Iterator[bytes]:
    while block := source.read(_BLOCK_BYTES):
        yield block
        progress(len(block))
