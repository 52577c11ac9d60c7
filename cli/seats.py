"""The cards at hand in a ceremony."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from cardhive.cli import output
from cardhive.cli.progress import progress_bar
from cardhive.cli.readers import card_links
from cardhive.cli.transcripts import write_transcript
from cardhive.protocol.card import Card
from cardhive.protocol.errors import NotFoundError
from cardhive.protocol.transcript import Transcript
from cardhive.provisioning.ceremony import Seat, hand_out_keys
from cardhive.provisioning.probe import find_applet


@asynccontextmanager
async def seated(readers: Sequence[str] | None, farm: Path | None) -> AsyncIterator[list[Seat]]:
    async with card_links(readers, farm) as links:
        seats = []
        for card in map(Card, links):
            if (identity := await find_applet(card)) is None:
                raise NotFoundError(
                    f"the card in {card.link.name} has no applet: see `cardhive card install`"
                )
            seats.append(Seat(card, identity))
        yield seats


async def supply(path: Path, transcript: Transcript, seats: Sequence[Seat]) -> list[Seat]:
    """Hand out the keys, and write each receipt to the transcript's file as it comes."""
    done = []
    with progress_bar("Cards", len(seats)) as advance:
        async for seat in hand_out_keys(transcript, seats, partial(write_transcript, path)):
            done.append(seat)
            advance()
    return sorted(done, key=lambda it: [seat.id for seat in seats].index(it.id))


def report(
    transcript: Transcript, seats: Sequence[Seat], sentence: str, *, dry_run: bool, json: bool
) -> None:
    cards = [
        {"id": seat.id.hex(), "state": seat.standing(transcript), "reader": seat.card.link.name}
        for seat in seats
    ]
    if json:
        fingerprint = transcript.manifest.fingerprint.hex()
        output.as_json({"fingerprint": fingerprint, "dry_run": dry_run, "cards": cards})
        return
    if cards:
        output.table(["card", "state", "reader"], [list(card.values()) for card in cards])
    output.say("This was a dry run: nothing has changed." if dry_run else sentence)
    if not dry_run and any(card["state"] == "awaits keys" for card in cards):
        output.warn(
            "No card here has the hive's present keys. Add one that does and run "
            "`cardhive ceremony update`, or see `cardhive backup restore`."
        )
