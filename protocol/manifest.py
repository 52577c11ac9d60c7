"""The hive's public description. The hash of the first one is the hive's fingerprint."""

from dataclasses import dataclass
from typing import Self

from cardhive.protocol import crypto
from cardhive.protocol.card import CardKeys
from cardhive.protocol.codes import Purpose, Size
from cardhive.protocol.errors import IntegrityError, InvalidInputError
from cardhive.protocol.reader import Reader

MAX_CUSTODIANS = 7
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Manifest:
    encoded: bytes
    fingerprint: bytes
    serial: int
    signing_key: bytes
    import_key: bytes
    quorum: int
    custodians: tuple[bytes, ...]

    @classmethod
    def decode(cls, encoded: bytes) -> Self:
        reader = Reader(encoded, "the manifest")
        reader.version(_FORMAT_VERSION)
        serial, predecessor = reader.number(2), reader.take(Size.HASH)
        if serial or any(predecessor):
            raise InvalidInputError("the manifest is not the first of its hive")
        reader.take(1)  # The version of the hive's keys, which only cards need.
        signing_key, import_key = reader.take(Size.POINT), reader.take(Size.POINT)
        reader.take(Size.HASH)  # The commitment to those keys.
        quorum, count = reader.number(1), reader.number(1)
        custodians = tuple(reader.take(Size.POINT) for _ in range(count))
        reader.end()
        check_custodians(custodians, quorum)
        fingerprint = crypto.digest(Purpose.MANIFEST, encoded)
        return cls(encoded, fingerprint, serial, signing_key, import_key, quorum, custodians)

    def require_fingerprint(self, pinned: bytes) -> None:
        if self.fingerprint != pinned:
            raise IntegrityError(
                f"wrong fingerprint: expected {pinned.hex()}, "
                f"but this hive's is {self.fingerprint.hex()}"
            )

    def statement(self, purpose: Purpose, body: bytes) -> bytes:
        return crypto.statement(purpose, self.fingerprint, body)

    def admission(self, card: CardKeys, cap_hash: bytes) -> bytes:
        """What custodians sign: that they saw this CAP installed on the card with these keys."""
        return self.statement(Purpose.ADMISSION, self.serial.to_bytes(2) + card.encode() + cap_hash)


def check_custodians(custodians: tuple[bytes, ...], quorum: int) -> None:
    if not 1 <= len(custodians) <= MAX_CUSTODIANS:
        raise InvalidInputError(f"a hive has 1 to {MAX_CUSTODIANS} custodians")
    if not 1 <= quorum <= len(custodians):
        raise InvalidInputError(f"the quorum must be 1 to {len(custodians)}")
    if len({crypto.public_key(key).public_numbers().x for key in custodians}) < len(custodians):
        raise InvalidInputError("one custodian's key is listed twice")
