"""A whole controller: its cards, its database and its HTTPS routes."""

import socket
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from cardhive.api.app import controller_app
from cardhive.controller.cards.links.pcsc.readers import ReaderWatch
from cardhive.controller.service import Controller, run_controller
from cardhive.controller.wear.rations import DEFAULT_ENDURANCE, Endurance
from cardhive.host.db.location import Location
from cardhive.host.files import exclusive, private_directory
from cardhive.host.http import server
from cardhive.host.http.listener import Listener, RunningServer, equip
from cardhive.host.http.tokens import token_at
from cardhive.protocol.link import CardLink
from cardhive.protocol.messages.objects import REQUESTS_PATH
from cardhive.protocol.messages.operators import CONSOLE_PATH
from cardhive.protocol.transcript import Transcript


@dataclass(frozen=True)
class RunningController(RunningServer):
    controller: Controller

    @property
    def console(self) -> str:
        return self.url + CONSOLE_PATH

    @property
    def cards(self) -> str:
        members, pool = set(self.controller.roster.members), self.controller.pool
        ready = f"{len(pool.ready)} of {len(members)} ready"
        absent = members - {card.id for card in pool.cards}
        return f"{ready}, and {len(absent)} not in this controller's readers" if absent else ready


async def start_controller(
    stack: AsyncExitStack,
    directory: Path,
    database: Location,
    transcript: Transcript,
    links: Sequence[CardLink],
    listener: Listener,
    watch: ReaderWatch | None = None,
    endurance: Endurance = DEFAULT_ENDURANCE,
) -> RunningController:
    """It runs until `stack` closes, and keeps other servers out of `directory`."""
    stack.enter_context(exclusive(private_directory(directory)))
    certificate = listener.certificate(directory)
    token = token_at(token_file := directory / "operator.token")
    name = f"{socket.gethostname()}:{listener.sock.getsockname()[1]}"
    controller = await stack.enter_async_context(
        run_controller(
            database, transcript, links, folder=directory, name=name, endurance=endurance
        )
    )
    if watch:
        await stack.enter_async_context(watch.feeding(controller.pool))
    api = equip(controller_app(controller, token), directory, directory, certificate)
    await stack.enter_async_context(
        server.serve(api, listener.sock, certificate, trunk=REQUESTS_PATH)
    )
    return RunningController(listener.url, certificate.ca, token_file, token, controller)
