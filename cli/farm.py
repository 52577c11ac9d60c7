"""`cardhive farm`."""

from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated

import typer

from cardhive.cli import output, service
from cardhive.cli.ceremony import read_transcript
from cardhive.cli.options import Cards, Profile, folder_option
from cardhive.controller.links.farm import farm_links
from cardhive.protocol.transcript import Transcript
from cardhive.provisioning.unattended import provision, transcript_path
from cardhive.simulator.farm import Farm

WARNING = "Virtual cards protect nothing: their keys lie in files. Keep real secrets out."

app = typer.Typer()


@app.command()
def farm(
    data: Annotated[Path, folder_option("The cards' memory, custodians' keys and transcript.")],
    cards: Cards = 4,
    profile: Profile = "instant",
) -> None:
    """Run virtual cards for a controller on this host. New cards are admitted to their hive."""
    farm = Farm(data, cards, profile=profile)

    async def life(stack: AsyncExitStack) -> None:
        transcript = await start_hive(stack, farm)
        output.warn(WARNING)
        output.fields(
            {
                "Cards": farm.cards,
                "Fingerprint": transcript.manifest.fingerprint.hex(),
                "Transcript": transcript_path(data),
            }
        )
        output.say("The farm is ready.", "green")
        await farm.wait()

    service.run(life)


async def start_hive(stack: AsyncExitStack, farm: Farm) -> Transcript:
    await stack.enter_async_context(farm)
    if (path := transcript_path(farm.directory)).exists():
        transcript = read_transcript(path)
        # Without a ceremony to hold, the cards are left to a controller that may be waiting.
        if sum(member.has_receipt for member in transcript.members.values()) >= farm.cards:
            return transcript
    return await provision(farm.directory, farm_links(farm.endpoint_file), farm.applet_hash)
