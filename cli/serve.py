"""`cardhive serve`."""

from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from cardhive.api.app import controller_app
from cardhive.cli import output, service
from cardhive.cli.options import (
    Database,
    Host,
    LogFormat,
    LogLevel,
    Names,
    Port,
    TlsCert,
    TlsKey,
    file_option,
    folder_option,
    option,
)
from cardhive.cli.readers import FarmFolder, Readers, farm_endpoint, require_source
from cardhive.cli.transcripts import read_transcript
from cardhive.controller.links.farm import farm_links
from cardhive.controller.links.pcsc.readers import ReaderWatch
from cardhive.controller.service import Controller, run_controller
from cardhive.host import server
from cardhive.host.tokens import token_at
from cardhive.protocol.errors import InvalidInputError
from cardhive.protocol.transcript import Transcript
from cardhive.provisioning.unattended import transcript_path

_SQLITE = "sqlite:///"

app = typer.Typer()


@dataclass(frozen=True)
class RunningController(service.Running):
    controller: Controller

    @property
    def cards(self) -> str:
        states = [card.state for card in self.controller.pool.cards]
        return f"{states.count('ready')} of {len(states)} ready"


@app.command()
def serve(
    data: Annotated[Path, folder_option("The database, operator's token and local CA.")],
    readers: Readers = None,
    farm: FarmFolder = None,
    shared: Annotated[
        bool, option("Let other programs reach the readers' cards too.", "--shared")
    ] = False,
    transcript: Annotated[
        Path | None, file_option("The hive's transcript, if not the farm's own.")
    ] = None,
    database: Database = None,
    host: Host = "127.0.0.1",
    port: Port = 8443,
    names: Names = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    log_format: LogFormat = "auto",
    log_level: LogLevel = "info",
) -> None:
    """Run the controller, which gives tenants' sealed requests to the cards."""
    store = database_path(database, data)
    require_source(readers, farm)
    endpoint = farm_endpoint(farm) if farm else None
    watch = ReaderWatch(readers, shared=shared) if readers else None
    if transcript is None:
        if farm is None:
            raise InvalidInputError("name the hive's transcript, with --transcript FILE")
        transcript = transcript_path(farm)
    hive = read_transcript(transcript)
    listener = service.Listener.open(host, port, names, tls_cert, tls_key)

    async def life(stack: AsyncExitStack) -> None:
        running = await start_controller(stack, data, store, hive, endpoint, listener, watch)
        output.fields(
            {
                "Controller": running.url,
                "CA": running.ca,
                "Operator token": running.token_file,
                "Fingerprint": hive.manifest.fingerprint.hex(),
                "Cards": running.cards,
            }
        )
        service.announce("The controller is ready.")
        await service.forever()

    service.run(life, log_format, log_level)


def database_path(url: str | None, directory: Path) -> Path:
    if url is None:
        return directory / "controller.db"
    path = url.removeprefix(_SQLITE)
    if path in (url, "", ":memory:") or "?" in path:
        # The URL is not repeated, since another kind may hold a password.
        raise InvalidInputError(f"the only kind of database is a file, as {_SQLITE}PATH")
    return Path(path)


async def start_controller(
    stack: AsyncExitStack,
    directory: Path,
    database: Path,
    transcript: Transcript,
    endpoint: Path | None,
    listener: service.Listener,
    watch: ReaderWatch | None = None,
) -> RunningController:
    links = farm_links(endpoint) if endpoint else []
    service.claim(stack, directory)
    certificate = listener.certificate(directory)
    token = token_at(token_file := directory / "operator.token")
    controller = await stack.enter_async_context(run_controller(database, transcript, links))
    if watch:
        await stack.enter_async_context(watch.feeding(controller.pool))
    api = service.equip(controller_app(controller, token), directory, directory, certificate)
    await stack.enter_async_context(server.serve(api, listener.sock, certificate))
    return RunningController(listener.url, certificate.ca, token_file, token, controller)
