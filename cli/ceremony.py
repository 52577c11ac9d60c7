"""`cardhive ceremony …`: the steps that change a transcript or a card, and checking the result."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated

import typer

from cardhive.cli import asking, custodians, output, proposals, rollout, seats
from cardhive.cli.operator import Operator
from cardhive.cli.options import (
    Ca,
    DryRun,
    Json,
    OperatorToken,
    OptionalController,
    option,
)
from cardhive.cli.readers import FarmFolder, Readers
from cardhive.cli.transcripts import (
    TranscriptFile,
    decode_transcript,
    parse_fingerprint,
    read_transcript,
    write_transcript,
)
from cardhive.host.files import read_file, write_public
from cardhive.protocol.errors import CardhiveError, ConflictError, IntegrityError, InvalidInputError
from cardhive.protocol.transcript import MAX_TRANSCRIPT_BYTES
from cardhive.provisioning import ceremony
from cardhive.provisioning.custodian import key_id, read_profile
from cardhive.provisioning.files import read_document
from cardhive.provisioning.proposal import Consent, Proposal

app = typer.Typer(name="ceremony")
for commands in (custodians.commands, proposals.commands, rollout.commands):
    app.add_typer(commands)


@app.command()
def create(
    transcript: TranscriptFile,
    profiles: Annotated[
        list[Path], typer.Argument(metavar="PROFILE...", help="Each custodian's public profile.")
    ],
    quorum: Annotated[int, option("How many custodians must agree.", metavar="K")],
    reader: Readers = None,
    farm: FarmFolder = None,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Have the first card at hand make a new hive's keys, and start the transcript."""
    founders = [read_profile(path) for path in profiles]
    ceremony.check_founders(founders, quorum)
    if transcript.exists():
        raise ConflictError(f"{transcript} already exists")

    async def found() -> dict[str, str]:
        async with seats.seated(reader, farm) as (first, *_):
            if dry_run:
                await ceremony.require_fit_to_found(first.card, founders, quorum)
                return {"card": first.id.hex()}
            hive = await ceremony.create_hive(first.card, founders, quorum)
            write_public(transcript, hive.encode(), replace=False)
            return {"card": first.id.hex(), "fingerprint": hive.manifest.fingerprint.hex()}

    facts = asyncio.run(found())
    if json:
        output.as_json({**facts, "dry_run": dry_run})
        return
    output.table(["custodian", "key"], [(it.name, key_id(it)) for it in founders])
    output.fields(facts)
    output.say(
        "This was a dry run: nothing has changed."
        if dry_run
        else "Write the fingerprint down. Next, `cardhive ceremony admit` this card and the others."
    )


@app.command()
def apply(
    transcript: TranscriptFile,
    proposal_file: Annotated[Path, typer.Argument(metavar="PROPOSAL")],
    consent_files: Annotated[
        list[Path], typer.Argument(metavar="CONSENT...", help="What `ceremony sign` wrote.")
    ],
    reader: Readers = None,
    farm: FarmFolder = None,
    controller: OptionalController = None,
    ca: Ca = None,
    operator_token_file: OperatorToken = asking.STDIN,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Record a signed proposal, update the cards at hand, and tell a running controller."""
    proposal, before = read_document(Proposal, proposal_file), read_transcript(transcript)
    hive = proposal.enact(before, [_read_consent(path, proposal) for path in consent_files])
    operator = Operator.of(controller, ca, operator_token_file) if controller else None

    async def enact() -> list[ceremony.Seat]:
        async with AsyncExitStack() as stack:
            present = []
            if reader or farm:
                present = await stack.enter_async_context(seats.seated(reader, farm))
            # On record, a rotation whose keys no card can supply would block all later ones.
            unproven = hive.manifest.key_version != before.manifest.key_version and not any(
                ceremony.can_supply_keys(seat, hive) for seat in present
            )
            if unproven and not operator:
                raise InvalidInputError(
                    "a rotation needs the card that drew its keys: give its --reader, "
                    "or the --controller that has it"
                )
            if dry_run:
                return present
            # The controller may refuse these, and the file must stay one that it can start on.
            if operator and (unproven or hive.manifest.oldest != before.manifest.oldest):
                await rollout.send(operator, hive)
            write_transcript(transcript, hive)
            present = await seats.supply(transcript, hive, present)
        if operator:
            await rollout.send(operator, hive)
        return present

    rest = "The controller has it." if operator else "Give it to the controller and the tenants."
    sentence = f"The decision is in {transcript}. {rest}"
    seats.report(hive, asyncio.run(enact()), sentence, dry_run=dry_run, json=json)


def _read_consent(path: Path, proposal: Proposal) -> Consent:
    consent = read_document(Consent, path)
    try:
        proposal.check(consent)
    except CardhiveError as error:
        raise type(error)(f"cannot use {path}: {error}") from None
    return consent


@app.command()
def update(
    transcript: TranscriptFile,
    reader: Readers = None,
    farm: FarmFolder = None,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Give the present manifest and keys to each admitted card at hand, from one that has them."""
    hive = read_transcript(transcript)

    async def run() -> list[ceremony.Seat]:
        async with seats.seated(reader, farm) as present:
            return present if dry_run else await seats.supply(transcript, hive, present)

    seats.report(hive, asyncio.run(run()), "Done.", dry_run=dry_run, json=json)


@app.command()
def verify(
    transcript: Annotated[Path, typer.Argument(metavar="TRANSCRIPT", help="A hive's transcript.")],
    fingerprint: Annotated[
        str | None, option("The fingerprint that the hive must have.", metavar="HEX")
    ] = None,
    json: Json = False,
) -> None:
    """Check every signature of a transcript, offline, and list the cards that it admits."""
    pinned = None if fingerprint is None else parse_fingerprint(fingerprint)
    data = read_file(transcript, limit=MAX_TRANSCRIPT_BYTES)
    try:
        hive = decode_transcript(data)
        hive.manifest.require_fingerprint(pinned or hive.manifest.fingerprint)
    except (IntegrityError, InvalidInputError) as error:
        output.report({"valid": False, "reason": str(error)}, f"Invalid: {error}", json=json)
        raise typer.Exit(output.Status.REFUSED) from None
    manifest = hive.manifest
    cards = [
        {
            "id": card.hex(),
            "receipt": member.has_receipt,
            "retired": member.retired,
            "cap_hash": member.admission.cap_hash.hex(),
        }
        for card, member in hive.members.items()
    ]
    people = [{"name": it.name, "key": key_id(it)} for it in hive.custodians]
    facts = {
        "valid": True,
        "fingerprint": manifest.fingerprint.hex(),
        "head": hive.head.hex(),
        "key_version": manifest.key_version,
        "rotating": manifest.rotating,
        "quorum": manifest.quorum,
    }
    if json:
        output.as_json(facts | {"custodians": people, "cards": cards})
        return
    output.fields(facts)
    output.say()
    output.table(["custodian", "key"], [list(each.values()) for each in people])
    output.say()
    output.table(["card", "receipt", "retired", "CAP hash"], [list(it.values()) for it in cards])
