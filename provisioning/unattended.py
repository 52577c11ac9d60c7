"""The whole ceremony in one go, for virtual cards: one folder plays every custodian."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from cardhive.host.files import private_directory, read_file, write_public
from cardhive.host.keys import read_key, write_key
from cardhive.protocol import crypto
from cardhive.protocol.card import Card
from cardhive.protocol.errors import ConflictError
from cardhive.protocol.link import CardLink
from cardhive.protocol.transcript import MAX_TRANSCRIPT_BYTES, Transcript
from cardhive.provisioning import ceremony

_CUSTODIANS = 3
_QUORUM = 2


def transcript_path(directory: Path) -> Path:
    return directory / "transcript.jsonl"


async def provision(directory: Path, links: Sequence[CardLink], cap_hash: bytes) -> Transcript:
    """Make a hive of the cards, or admit the new ones to the hive that `directory` records."""
    path = transcript_path(directory)
    custodians = _custodians(private_directory(directory / "custodians"))

    def save(transcript: Transcript) -> None:
        write_public(path, transcript.encode())

    async with AsyncExitStack() as stack:
        cards = [Card(link) for link in links]
        for link in links:
            stack.push_async_callback(link.close)
        identities = [await card.connect() for card in cards]
        members = [card for card, it in zip(cards, identities, strict=True) if it.fingerprint]
        member = members[0] if members else cards[0]
        if not path.exists():
            points = [crypto.point_of(key) for key in custodians]
            transcript = await ceremony.create_hive(member, points, _QUORUM)
        elif members:
            transcript = Transcript.decode(read_file(path, limit=MAX_TRANSCRIPT_BYTES))
        else:
            raise ConflictError(f"{path} records a hive, but none of its cards is here")
        for card, identity in zip(cards, identities, strict=True):
            approvals = []
            if identity.keys.id not in transcript.members:
                approvals = [
                    ceremony.approve(transcript.manifest, key, identity.keys, cap_hash)
                    for key in custodians[:_QUORUM]
                ]
            await ceremony.admit(transcript, member, card, cap_hash, approvals, save)
    return transcript


def _custodians(directory: Path) -> list[crypto.PrivateKey]:
    paths = [directory / f"custodian-{place}.pem" for place in range(_CUSTODIANS)]
    for path in paths:
        if not path.exists():
            write_key(path, crypto.new_key())
    return [read_key(path) for path in paths]
