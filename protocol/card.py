"""Commands to one card, over any link: chaining, GET RESPONSE and status words."""

from dataclasses import dataclass, field
from functools import cached_property

from cardhive.protocol import crypto
from cardhive.protocol.codes import (
    APPLET_AID,
    PROTOCOL_VERSION,
    Instruction,
    ObjectType,
    Purpose,
    Size,
    Status,
)
from cardhive.protocol.errors import CardhiveError
from cardhive.protocol.keys import WARM_TYPES
from cardhive.protocol.link import CardLink, LinkError
from cardhive.protocol.reader import Reader

_OK = 0x9000
_CLA = 0x80
_CLA_CHAINING = 0x10
_MORE_DATA = 0x61
_WRONG_LE = 0x6C
_MAX_SHORT_DATA = 255
_MAX_RESPONSE_APDUS = 64


class CardError(CardhiveError):
    """A card refused a command."""

    def __init__(self, status: int) -> None:
        names = {known.value: known.name for known in Status}
        cause = names.get(status, "unknown status").lower().replace("_", " ")
        super().__init__(f"the card refused: {cause} ({status:04X})")
        self.status = status


@dataclass(frozen=True)
class CardKeys:
    """The public keys that a card made for itself."""

    signing: bytes
    agreement: bytes

    def encode(self) -> bytes:
        return self.signing + self.agreement

    @cached_property
    def id(self) -> bytes:
        return crypto.digest(Purpose.CARD_ID, self.encode())[: Size.CARD_ID]


@dataclass(frozen=True)
class Identity:
    keys: CardKeys
    slots: int
    fingerprint: bytes | None
    """None on a blank card."""
    manifest_hash: bytes | None = field(default=None, compare=False)
    key_version: int = field(default=0, compare=False)
    """Of the keys that it holds. If its manifest names later ones, it waits for them."""
    key_types: frozenset[ObjectType] = frozenset(WARM_TYPES)
    """Which of those that depend on the card it can use."""


class Card:
    def __init__(self, link: CardLink) -> None:
        self.link = link

    async def connect(self) -> Identity:
        """Reach the card and select the applet."""
        await self.link.connect()
        await self.exchange(bytes([0x00, 0xA4, 0x04, 0x00, len(APPLET_AID)]) + APPLET_AID)
        return await self.identify()

    async def identify(self) -> Identity:
        reader = Reader(await self.command(Instruction.IDENTIFY), "the card's identity")
        reader.version(PROTOCOL_VERSION)
        slots, offered = reader.number(1), reader.number(1)
        types = frozenset(each for bit, each in enumerate(WARM_TYPES) if offered >> bit & 1)
        keys = CardKeys(reader.take(Size.POINT), reader.take(Size.POINT))
        if not reader.left:
            return Identity(keys, slots, None, key_types=types)
        fingerprint, manifest_hash = reader.take(Size.HASH), reader.take(Size.HASH)
        return Identity(keys, slots, fingerprint, manifest_hash, reader.number(1), types)

    async def command(
        self,
        instruction: Instruction,
        data: bytes = b"",
        p1: int = 0,
        p2: int = 0,
        *,
        brief: bool = False,
    ) -> bytes:
        """If the response is sure to be `brief`, a short APDU saves three bytes on the link."""

        def header(cla: int) -> bytes:
            return bytes([cla, instruction, p1, p2])

        if not data:
            return await self.exchange(header(_CLA) + b"\0")
        if self.link.extended and not (brief and len(data) <= _MAX_SHORT_DATA):
            return await self.exchange(header(_CLA) + len(data).to_bytes(3) + data + b"\0\0")
        *leading, last = (
            data[at : at + _MAX_SHORT_DATA] for at in range(0, len(data), _MAX_SHORT_DATA)
        )
        for piece in leading:
            await self.exchange(header(_CLA | _CLA_CHAINING) + bytes([len(piece)]) + piece)
        return await self.exchange(header(_CLA) + bytes([len(last)]) + last + b"\0")

    async def exchange(self, apdu: bytes) -> bytes:
        """Any APDU, with all of its response."""
        collected = b""
        for _ in range(_MAX_RESPONSE_APDUS):
            response = await self.link.transmit(apdu)
            if len(response) < 2:
                raise LinkError(f"{self.link.name} answered without a status word")
            collected += response[:-2]
            status = int.from_bytes(response[-2:])
            if status == _OK:
                return collected
            if response[-2] == _MORE_DATA:
                apdu = bytes([0x00, Instruction.GET_RESPONSE, 0, 0, response[-1]])
            elif response[-2] == _WRONG_LE and len(apdu) == 5:
                apdu = apdu[:4] + response[-1:]
            else:
                raise CardError(status)
        raise LinkError(f"{self.link.name} sent a response without end")
