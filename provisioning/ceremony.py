"""What a ceremony does with cards: creating a hive, and giving its keys to admitted cards.

Each step can be run again after an interruption: it looks at what the cards and the transcript
already hold.
"""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from cardhive.protocol import membership
from cardhive.protocol.card import Card, CardError, Identity
from cardhive.protocol.codes import Instruction, Status
from cardhive.protocol.entries import Profile, ReceiptEntry
from cardhive.protocol.errors import ConflictError, NotFoundError
from cardhive.protocol.manifest import Manifest, check_custodians
from cardhive.protocol.reader import Reader
from cardhive.protocol.transcript import Transcript, check_profiles

Save = Callable[[Transcript], None]
Standing = Literal["ready", "awaits keys", "retired", "not admitted", "of another hive"]

_ONLY_AS_FOUNDER = 1


@dataclass(frozen=True)
class Seat:
    """A connected card, and what it said about itself."""

    card: Card
    identity: Identity

    @property
    def id(self) -> bytes:
        return self.identity.keys.id

    def standing(self, transcript: Transcript) -> Standing:
        if self.identity.fingerprint not in (None, transcript.manifest.fingerprint):
            return "of another hive"
        if (member := transcript.members.get(self.id)) is None:
            return "not admitted"
        if member.retired:
            return "retired"
        return "ready" if membership.is_up_to_date(self.identity, transcript) else "awaits keys"

    def refuse_another_hive(self, transcript: Transcript) -> None:
        if self.standing(transcript) == "of another hive":
            raise ConflictError(f"the card in {self.card.link.name} belongs to another hive")


def check_founders(custodians: Sequence[Profile], quorum: int) -> tuple[bytes, ...]:
    keys = tuple(profile.signing_key for profile in custodians)
    check_custodians(keys, quorum)
    check_profiles(custodians, keys)
    return keys


async def require_fit_to_found(card: Card, custodians: Sequence[Profile], quorum: int) -> None:
    """The card must be blank, unless an interrupted run has made this very hive on it."""
    keys = check_founders(custodians, quorum)
    if (await card.identify()).fingerprint:
        manifest = await _founders_manifest(card)
        if (manifest.serial, manifest.custodians, manifest.quorum) != (0, keys, quorum):
            raise ConflictError(f"the card in {card.link.name} belongs to another hive")


async def _founders_manifest(card: Card) -> Manifest:
    try:
        return Manifest.decode(await card.command(Instruction.READ_MANIFEST, p1=_ONLY_AS_FOUNDER))
    except CardError as error:
        if error.status != Status.WRONG_MANIFEST:
            raise
        raise ConflictError(
            f"the card in {card.link.name} belongs to another hive, whose keys it did not make"
        ) from None


async def create_hive(card: Card, custodians: Sequence[Profile], quorum: int) -> Transcript:
    """The founding card makes the hive keys. It must then be admitted like any other."""
    await require_fit_to_found(card, custodians, quorum)
    if (await card.identify()).fingerprint is None:
        keys = b"".join(profile.signing_key for profile in custodians)
        await card.command(Instruction.CREATE_HIVE, bytes([quorum, len(custodians)]) + keys)
    return Transcript(await _founders_manifest(card), custodians)


def find_member(seats: Sequence[Seat], transcript: Transcript) -> Seat:
    for seat in seats:
        if seat.standing(transcript) == "ready":
            return seat
    raise NotFoundError("none of these cards is a member that is up to date with the transcript")


def can_supply_keys(seat: Seat, transcript: Transcript) -> bool:
    """Whether the card has the present keys, or drew them."""
    if seat.standing(transcript) not in ("ready", "awaits keys") or not seat.identity.fingerprint:
        return False
    membership.manifest_of(seat.identity, transcript)  # Keys of the right version may be a fork's.
    return not membership.needs_welcome(seat.identity, transcript)


async def hand_out_keys(
    transcript: Transcript, seats: Sequence[Seat], save: Save
) -> AsyncIterator[Seat]:
    """Bring each admitted card up to date, as far as the others allow, and yield it as it then is.

    Save the transcript first, so that no card holds the keys off the record.
    """
    member: Card | None = None
    for seat in sorted(seats, key=lambda it: not can_supply_keys(it, transcript)):
        card = seat.card
        if can_supply_keys(seat, transcript):
            member = member or card
        if member and seat.standing(transcript) in ("ready", "awaits keys"):
            admit = partial(member.command, Instruction.ADMIT)
            welcome = await membership.fetch_welcome(seat.identity, transcript, admit)
            await membership.catch_up(card, seat.identity, transcript, welcome)
            if not transcript.members[seat.id].has_receipt:
                transcript.append(await _receipt(seat, transcript))
                save(transcript)
        yield Seat(card, await card.identify())


async def _receipt(seat: Seat, transcript: Transcript) -> ReceiptEntry:
    signed = await seat.card.command(Instruction.SIGN_RECEIPT, transcript.head)
    reader = Reader(signed, "the card's receipt")
    return ReceiptEntry(
        previous=transcript.head,
        card=seat.id,
        card_signature=reader.prefixed(),
        hive_signature=reader.prefixed(),
    )
