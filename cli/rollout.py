"""The `cardhive ceremony` commands that bring a decision to a running controller."""

import asyncio
import time
from typing import Annotated

import typer

from cardhive.cli import asking, output
from cardhive.cli.operator import Operator
from cardhive.cli.options import Ca, Controller, Json, OperatorToken, option
from cardhive.cli.progress import progress_bar
from cardhive.cli.transcripts import TranscriptFile, read_transcript
from cardhive.protocol.messages import Done, HiveStatus, NewTranscript
from cardhive.protocol.transcript import Transcript

_POLL_SECONDS = 2

commands = typer.Typer()


async def send(operator: Operator, transcript: Transcript) -> None:
    await operator.ask("PUT", "/v1/transcript", Done, NewTranscript(transcript=transcript.encode()))


@commands.command()
def publish(
    transcript: TranscriptFile,
    controller: Controller,
    ca: Ca = None,
    operator_token_file: OperatorToken = asking.STDIN,
    json: Json = False,
) -> None:
    """For the operator: give a running controller a later transcript."""
    hive, operator = read_transcript(transcript), Operator.of(controller, ca, operator_token_file)
    asyncio.run(send(operator, hive))
    _show(_status(operator), json)


@commands.command()
def status(
    controller: Controller,
    ca: Ca = None,
    operator_token_file: OperatorToken = asking.STDIN,
    wait: Annotated[bool, option("Wait until everything is resealed.", "--wait")] = False,
    json: Json = False,
) -> None:
    """For the operator: show how far the cards and the stored blobs have followed."""
    operator = Operator.of(controller, ca, operator_token_file)
    now = _status(operator)
    if wait:
        with progress_bar("Resealing", now.to_reseal) as advance:
            while now.to_reseal or now.cards_behind:
                time.sleep(_POLL_SECONDS)
                before, now = now, _status(operator)
                advance(before.to_reseal - now.to_reseal)
    _show(now, json)


def _status(operator: Operator) -> HiveStatus:
    return operator.call("GET", "/v1/rollout", HiveStatus)


def _show(status: HiveStatus, json: bool) -> None:
    facts = status.model_dump(mode="json")
    if json:
        output.as_json(facts)
        return
    output.fields(facts)
    if status.damaged:
        output.warn("No card can open the damaged blobs: their tenants can `tenant restore` them.")
    if status.rotating and not status.to_reseal:
        output.say("Everything is resealed. Back up the database, then `cardhive ceremony finish`.")
