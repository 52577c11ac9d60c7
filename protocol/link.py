"""The interface between cardhive and whatever holds a card: a reader or the farm."""

from typing import Protocol

from cardhive.protocol.errors import UnavailableError


class LinkError(UnavailableError):
    """The card is gone or mute. It may or may not have run the last command."""


class CardLink(Protocol):
    """One place for one card. It serves one caller at a time."""

    @property
    def name(self) -> str:
        """Where the card sits, for people. Cards are known by identity, not by this."""

    @property
    def extended(self) -> bool:
        """Whether extended-length APDUs get through."""

    async def connect(self) -> None:
        """Reach the card, dropping any earlier connection. That may or may not reset it."""

    async def transmit(self, apdu: bytes) -> bytes:
        """Send one APDU, and return the response with its status word."""

    async def close(self) -> None:
        """Let go of the card. Safe to call at any time."""
