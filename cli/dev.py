"""`cardhive dev`: `farm`, `serve`, `tenant create` and `gateway` in one process."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from cardhive.cli import output, service
from cardhive.cli.dev_console import way_in
from cardhive.cli.dev_tenant import await_repairs, fund, set_up_tenant
from cardhive.cli.drop_ins import (
    DropIns,
    Privacyidea,
    RadiusClients,
    RadiusSecret,
    RadiusSecretFile,
)
from cardhive.cli.farm import WARNING, start_hive
from cardhive.cli.gateway import start_gateway
from cardhive.cli.options import (
    Cards,
    Database,
    LogFormat,
    LogLevel,
    Profile,
    folder_option,
    option,
)
from cardhive.cli.serve import RunningController, database_location, start_controller
from cardhive.client._tenant import DEFAULT_CONTEXT
from cardhive.host.files import explaining_os_errors, write_private, write_public
from cardhive.protocol.credits import MAX_GRANT
from cardhive.provisioning.unattended import transcript_path
from cardhive.simulator.farm import Farm

_LOOPBACK = "127.0.0.1"
# The secret and its first code are RFC 4226's.
_LINES_TO_PASTE = (
    """post() { curl -sS --cacert "$CA" -H "$AUTH" "$GATEWAY/v1/$1" -d "$2"; echo; }""",
    """post tokens '{"id":"demo","type":"hotp","secret":"GEZDGNBVGY3TQOJQGEZDGNBVGY3TQOJQ"}'""",
    """post tokens/demo/verify '{"code":"755224"}'""",
    "cardhive token enrol my-phone",
)

app = typer.Typer()


@app.command()
def dev(
    data: Annotated[
        Path, folder_option("Every party's files. A second start goes on from them.")
    ] = Path(".cardhive"),
    cards: Cards = 4,
    port: Annotated[
        int, option("The controller's port. The gateway has the next. 0 is any two.", metavar="N")
    ] = 8443,
    profile: Profile = "instant",
    credits: Annotated[
        int | None,
        option("Meter the tenant, and grant it this many once.", metavar="N", min=0, max=MAX_GRANT),
    ] = None,
    database: Database = None,
    privacyidea: Privacyidea = False,
    radius_secret: RadiusSecret = None,
    radius_secret_file: RadiusSecretFile = None,
    radius_clients: RadiusClients = None,
    log_format: LogFormat = "auto",
    log_level: LogLevel = "info",
) -> None:
    """Run a virtual hive, a controller and one tenant's gateway, all on loopback."""
    data = data.resolve()
    tenant, summary = data / "tenant", data / "dev.json"
    store = database_location(database, data / "controller")
    farm = Farm(data / "cards", cards, profile=profile)
    controller_port = service.Listener.open(_LOOPBACK, port)
    gateway_port = service.Listener.open(_LOOPBACK, port and port + 1)
    drop_ins = DropIns.on_loopback(
        privacyidea, radius_secret, radius_secret_file, radius_clients, port and port + 2
    )

    async def life(stack: AsyncExitStack) -> None:
        service.claim(stack, data)
        _remove(summary)
        hive = await start_hive(stack, farm)
        controller = await start_controller(
            stack, data / "controller", store, hive, farm.endpoint_file, controller_port
        )
        await set_up_tenant(tenant, controller, metered=credits is not None)
        await await_repairs(tenant)
        balance = await fund(tenant, credits)
        gateway = await start_gateway(
            stack, tenant, DEFAULT_CONTEXT, gateway_port, drop_ins, needs_token=True
        )
        # Each party has a CA of its own, and one file lets a caller trust both.
        write_public(data / "ca.pem", (gateway.ca_pem() + controller.ca_pem()).encode())
        _write_env(data, controller, gateway)
        facts = {
            "format": "cardhive-dev-1",
            "controller": controller.url,
            "gateway": gateway.url,
            "console": controller.console,
            "gateway_token": gateway.token,
            "operator_token": controller.token,
            "ca": str(data / "ca.pem"),
            "tenant": str(tenant),
            "transcript": str(transcript_path(farm.directory)),
        }
        if radius := drop_ins.radius_address:
            facts["radius"] = radius
        first_login = await way_in(controller)
        stack.enter_context(_published(summary, facts))
        _welcome(data, controller, gateway, balance, radius, first_login)
        await farm.wait()

    service.run(life, log_format, log_level)


@contextmanager
def _published(path: Path, facts: Mapping[str, str]) -> Iterator[None]:
    """The file is there only while the servers are: a shell removes it, even after `kill -9`."""
    on_end_of_input = ["/bin/sh", "-c", 'read _; rm -f -- "$0"', str(path)]
    with subprocess.Popen(on_end_of_input, stdin=subprocess.PIPE, start_new_session=True):
        write_private(path, json.dumps(facts, indent=2).encode() + b"\n")
        yield


def _remove(path: Path) -> None:
    with explaining_os_errors("remove", path):
        path.unlink(missing_ok=True)


def _write_env(data: Path, controller: service.Running, gateway: service.Running) -> None:
    """Lets a shell reach this hive, with no token in its history or in curl's arguments."""
    write_private(data / "headers", f"Authorization: Bearer {gateway.token}\n".encode())
    lines = [
        "# Written by `cardhive dev`, for a POSIX shell to source.",
        f"export CARDHIVE_TENANT={shlex.quote(str(data / 'tenant'))}",
        f"export CARDHIVE_CONTROLLER={controller.url}",
        f"export CARDHIVE_CA={shlex.quote(str(controller.ca))}",
        f"export CARDHIVE_OPERATOR_TOKEN_FILE={shlex.quote(str(controller.token_file))}",
        f'export PATH="$PATH":{shlex.quote(str(Path(sys.argv[0]).absolute().parent))}',
        f"GATEWAY={gateway.url}",
        f"CA={shlex.quote(str(data / 'ca.pem'))}",
        f"AUTH={shlex.quote('@' + str(data / 'headers'))}",
    ]
    write_private(data / "env", os.fsencode("\n".join([*lines, ""])))


def _welcome(
    data: Path,
    controller: RunningController,
    gateway: service.Running,
    credits: int | None,
    radius: str | None,
    first_login: str | None,
) -> None:
    output.warn(WARNING)
    output.fields(
        {
            "Gateway": gateway.url,
            "RADIUS": radius,
            "Controller": controller.url,
            "Console": controller.console,
            "First sign-in": first_login,
            "Cards": controller.cards,
            "Credits": credits,
            "Fingerprint": controller.controller.transcript.manifest.fingerprint.hex(),
            "Bearer tokens": data / "dev.json",
        }
    )
    output.say()
    output.say("Paste this into another terminal:")
    output.say()
    for line in (f". {shlex.quote(str(data / 'env'))}", *_LINES_TO_PASTE):
        output.say(f"  {line}", "cyan")
    output.say()
    service.announce("The hive is ready. Ctrl-C stops it.")
