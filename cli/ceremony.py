"""`cardhive ceremony …`."""

from pathlib import Path
from typing import Annotated

import typer

from cardhive.cli import output
from cardhive.cli.options import Json, option
from cardhive.host.files import decode_text, read_file
from cardhive.protocol.codes import Size
from cardhive.protocol.errors import IntegrityError, InvalidInputError
from cardhive.protocol.transcript import MAX_TRANSCRIPT_BYTES, Transcript

app = typer.Typer(name="ceremony")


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
        hive = _decoded(data)
        hive.manifest.require_fingerprint(pinned or hive.manifest.fingerprint)
    except (IntegrityError, InvalidInputError) as error:
        output.report({"valid": False, "reason": str(error)}, f"Invalid: {error}", json=json)
        raise typer.Exit(output.Status.REFUSED) from None
    manifest = hive.manifest
    cards = [
        {"id": card.hex(), "receipt": it.has_receipt, "cap_hash": it.admission.cap_hash.hex()}
        for card, it in hive.members.items()
    ]
    facts = {
        "valid": True,
        "fingerprint": manifest.fingerprint.hex(),
        "custodians": len(manifest.custodians),
        "quorum": manifest.quorum,
    }
    if json:
        output.as_json(facts | {"cards": cards})
    else:
        output.fields(facts)
        output.say()
        output.table(["card", "receipt", "CAP hash"], [list(card.values()) for card in cards])


def parse_fingerprint(text: str) -> bytes:
    """In any case, and grouped by spaces or colons."""
    try:
        fingerprint = bytes.fromhex("".join(text.replace(":", "").split()))
    except ValueError:
        fingerprint = b""
    if len(fingerprint) != Size.HASH:
        raise InvalidInputError(f"a fingerprint has {2 * Size.HASH} hex digits")
    return fingerprint


def read_transcript(path: Path) -> Transcript:
    data = read_file(path, limit=MAX_TRANSCRIPT_BYTES)
    try:
        return _decoded(data)
    except (IntegrityError, InvalidInputError) as error:
        raise type(error)(f"cannot use {path}: {error}") from None


def _decoded(data: bytes) -> Transcript:
    return Transcript.decode(decode_text(data, "the transcript").encode())
