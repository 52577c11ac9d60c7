"""Tenants, and the orders that their admins sign."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from cardhive.protocol import crypto
from cardhive.protocol.codes import HostPurpose, Purpose, Size
from cardhive.protocol.reader import Reader, prefixed

_RECORD_VERSION = 1
RECORD_SIZE = 1 + 2 * Size.POINT
GENERATIONS_PER_EPOCH = 1 << 24


def epoch_of(generation: int) -> int:
    """Each admin key has an epoch, which is the first byte of the generations that it signs."""
    return generation // GENERATIONS_PER_EPOCH


@dataclass(frozen=True)
class TenantRecord:
    admin_key: bytes
    recovery_key: bytes

    @classmethod
    def decode(cls, data: bytes) -> Self:
        reader = Reader(data, "the tenant's record")
        reader.version(_RECORD_VERSION)
        record = cls(reader.take(Size.POINT), reader.take(Size.POINT))
        reader.end()
        crypto.public_key(record.admin_key)
        crypto.public_key(record.recovery_key)
        return record

    def encode(self) -> bytes:
        return bytes([_RECORD_VERSION]) + self.admin_key + self.recovery_key

    @cached_property
    def id(self) -> bytes:
        return crypto.digest(Purpose.TENANT_ID, self.encode())[: Size.TENANT]

    def succession(self, fingerprint: bytes, epoch: int, admin_key: bytes) -> bytes:
        """What the recovery key signs to name the admin key of an epoch."""
        body = self.id + bytes([epoch]) + admin_key
        return crypto.statement(Purpose.SUCCESSION, fingerprint, body)


@dataclass(frozen=True)
class Succession:
    admin_key: bytes
    signature: bytes


@dataclass(frozen=True)
class Order:
    """Something that a tenant's admin signed, with all that a card needs to check it."""

    purpose: Purpose | HostPurpose
    record: TenantRecord
    generation: int
    arguments: bytes
    succession: Succession | None = None
    signature: bytes = b""

    @classmethod
    def decode(cls, data: bytes, purpose: Purpose | HostPurpose, arguments_size: int) -> Self:
        reader = Reader(data, "the admin's order")
        record = TenantRecord.decode(reader.take(RECORD_SIZE))
        generation, arguments = reader.number(Size.GENERATION), reader.take(arguments_size)
        succession = None
        if epoch_of(generation):
            succession = Succession(reader.take(Size.POINT), reader.prefixed())
        order = cls(purpose, record, generation, arguments, succession, reader.prefixed())
        reader.end()
        return order

    def encode(self) -> bytes:
        succession = b""
        if self.succession:
            succession = self.succession.admin_key + prefixed(self.succession.signature)
        generation = self.generation.to_bytes(Size.GENERATION)
        signature = prefixed(self.signature)
        return self.record.encode() + generation + self.arguments + succession + signature

    @property
    def body(self) -> bytes:
        return self.record.id + self.generation.to_bytes(Size.GENERATION) + self.arguments

    def signed(self, admin_key: crypto.PrivateKey, fingerprint: bytes) -> Self:
        message = crypto.statement(self.purpose, fingerprint, self.body)
        return replace(self, signature=crypto.sign(admin_key, message))

    def verify(self, fingerprint: bytes) -> None:
        key = self.record.admin_key
        if self.succession:
            key = self.succession.admin_key
            named = self.record.succession(fingerprint, epoch_of(self.generation), key)
            what = "the recovery key's signature"
            crypto.verify(self.record.recovery_key, self.succession.signature, named, what)
        message = crypto.statement(self.purpose, fingerprint, self.body)
        crypto.verify(key, self.signature, message, "the admin's signature")


def decode_rotation_order(data: bytes) -> Order:
    """The order to leave all generations before its own behind."""
    return Order.decode(data, Purpose.ROTATION, 0)
