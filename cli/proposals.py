"""The `cardhive ceremony` commands that put a decision to the custodians. They change nothing."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from cardhive.cli import asking, output, seats
from cardhive.cli.operator import Operator
from cardhive.cli.options import Ca, Json, OperatorToken, OptionalController, file_option, option
from cardhive.cli.readers import FarmFolder, Readers
from cardhive.cli.transcripts import TranscriptFile, parse_card, parse_hex, read_transcript
from cardhive.host.files import write_public
from cardhive.protocol import membership
from cardhive.protocol.codes import Size
from cardhive.protocol.entries import Draft
from cardhive.protocol.errors import ConflictError, InvalidInputError, NotFoundError
from cardhive.protocol.manifest import Manifest
from cardhive.protocol.messages import DraftedKeys
from cardhive.provisioning.ceremony import Seat, find_member
from cardhive.provisioning.custodian import read_profile
from cardhive.provisioning.proposal import Proposal
from cardhive.provisioning.wording import describe

commands = typer.Typer()

ProposalFile = Annotated[Path, typer.Argument(metavar="PROPOSAL", help="The file to write.")]


@commands.command()
def admit(
    transcript: TranscriptFile,
    file: ProposalFile,
    cap_hash: Annotated[str, option("The hash that building the CAP printed.", metavar="HEX")],
    reader: Readers = None,
    farm: FarmFolder = None,
    json: Json = False,
) -> None:
    """Propose to admit each card at hand that the transcript does not know."""
    hive, cap = read_transcript(transcript), parse_hex(cap_hash, Size.HASH, "the CAP's hash")

    async def look() -> list[Seat]:
        async with seats.seated(reader, farm) as present:
            return present

    present = asyncio.run(look())
    for seat in present:
        seat.refuse_another_hive(hive)
        if seat.identity.fingerprint:
            membership.manifest_of(seat.identity, hive)
    new = [seat.identity.keys for seat in present if seat.standing(hive) == "not admitted"]
    if not new:
        raise NotFoundError("the transcript knows all of these cards already")
    _propose(file, Proposal.to_admit(hive, new, cap), json)


@commands.command()
def retire(
    transcript: TranscriptFile,
    file: ProposalFile,
    cards: Annotated[list[str], typer.Argument(metavar="CARD...", help="Their ids.")],
    json: Json = False,
) -> None:
    """Propose to retire cards that are lost, broken or worn out. They need not be at hand."""
    hive = read_transcript(transcript)
    _propose(file, Proposal.to_retire(hive, [parse_card(card) for card in cards]), json)


@commands.command()
def replace(
    transcript: TranscriptFile,
    file: ProposalFile,
    remove: Annotated[
        list[str] | None, option("A custodian who leaves. Repeat it for more.", metavar="NAME")
    ] = None,
    add: Annotated[
        list[Path] | None, file_option("A new custodian's profile. Repeat it for more.")
    ] = None,
    quorum: Annotated[int | None, option("How many must agree from then on.", metavar="K")] = None,
    json: Json = False,
) -> None:
    """Propose to replace, add or remove custodians, or to change the quorum."""
    hive = read_transcript(transcript)
    names = [profile.name for profile in hive.custodians]
    if unknown := set(remove or ()) - set(names):
        raise NotFoundError(f"{min(unknown)} is none of the custodians: {', '.join(names)}")
    custodians = [it for it in hive.custodians if it.name not in (remove or ())]
    custodians += [read_profile(path) for path in add or ()]
    if custodians == hive.custodians and quorum in (None, hive.manifest.quorum):
        raise InvalidInputError("that would change nothing: give --remove, --add or --quorum")
    keys = [profile.signing_key for profile in custodians]
    manifest = hive.manifest.amended(custodians=keys, quorum=quorum)
    _propose(file, Proposal.to_amend(hive, manifest, custodians=custodians), json)


@commands.command()
def rotate(
    transcript: TranscriptFile,
    file: ProposalFile,
    reader: Readers = None,
    farm: FarmFolder = None,
    controller: OptionalController = None,
    ca: Ca = None,
    operator_token_file: OperatorToken = asking.STDIN,
    json: Json = False,
) -> None:
    """Propose new hive keys, which a member at hand or in a running controller draws."""
    hive = read_transcript(transcript)

    async def draw() -> tuple[Manifest, Draft]:
        if controller:
            operator = Operator.of(controller, ca, operator_token_file)
            drafted = await operator.ask("POST", "/v1/drafts", DraftedKeys)
            if drafted.head != hive.head:
                raise ConflictError(
                    "the controller runs on another transcript: see `cardhive ceremony publish`"
                )
            return Manifest.decode(drafted.manifest), drafted.draft
        async with seats.seated(reader, farm) as present:
            return await membership.draft(find_member(present, hive).card, hive)

    manifest, draft = asyncio.run(draw())
    # Of a controller's answer only the keys count, and the card's signature covers those.
    manifest = hive.manifest.amended(new_keys=manifest.keys)
    _propose(file, Proposal.to_amend(hive, manifest, draft=draft), json)


@commands.command()
def finish(transcript: TranscriptFile, file: ProposalFile, json: Json = False) -> None:
    """Propose to drop the former hive keys, once `ceremony status` shows nothing to reseal."""
    hive = read_transcript(transcript)
    if not hive.manifest.rotating:
        raise ConflictError("no rotation of the hive's keys is under way")
    _propose(file, Proposal.to_amend(hive, hive.manifest.amended(finish=True)), json)


def _propose(path: Path, proposal: Proposal, json: bool) -> None:
    write_public(path, proposal.to_file(), replace=False)
    words = list(describe(proposal))
    if json:
        output.as_json({"proposal": proposal.id.hex(), "words": words})
        return
    for line in words:
        output.say(line)
    output.say(f"Hand {path} to the custodians, for `cardhive ceremony sign`.")
