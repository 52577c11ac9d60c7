"""The entry point: it loads the one command asked for, and turns errors into exit statuses."""

import gc
import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.main import get_command

from cardhive.cli import output, settings
from cardhive.host.bugs import describe_bug
from cardhive.host.origins import coming_from, system_origin
from cardhive.host.os_errors import DiskError
from cardhive.protocol.errors import (
    CardhiveError,
    OutOfCreditsError,
    OverloadedError,
    UnavailableError,
)

# Each is a module in commands/ with a Typer named `app`. Only the one in use is imported.
_PANELS = {
    "Servers": {
        "dev": "Try it out: run a virtual hive, a controller and a gateway.",
        "serve": "Run the controller and its console.",
        "gateway": "Serve a tenant's tokens and keys as HTTPS and JSON.",
        "farm": "Run virtual cards for a controller.",
    },
    "Tokens and keys": {
        "token": "Enrol, import and verify one-time password tokens.",
        "user": "Log a user in, and look after their recovery codes.",
        "key": "Make, import and attest keys, and sign and decrypt with them.",
        "kms": "Encrypt files under data keys that the hive never sees.",
        "pkcs11": "Serve a tenant's keys to software that speaks PKCS #11.",
        "certificate": "Keep the certificates that PKCS #11 shows beside their keys.",
    },
    "Looking after a tenant": {
        "tenant": "Set up a tenant, rotate its contexts, and recover from a loss.",
        "context": "Give each of a tenant's servers only the rights that it needs.",
        "bearer": "Make, list and revoke a gateway's bearer tokens.",
        "credits": "Show and grant the credits that bound a tenant's use.",
        "events": "Show, follow and export who did what, and check it against the cards.",
        "audit": "Export and check the cards' signed record of a tenant's use.",
        "witness": "Rebuild or move a tenant's memory of its tokens and keys.",
    },
    "Looking after a hive": {
        "doctor": "Check an appliance or a tenant's host, and name each cure.",
        "console": "Invite operators to the console, and see who did what.",
        "card": "List, probe and install cards, and take them out of service.",
        "database": "Back up, restore or move the controller's database.",
        "ceremony": "Make a hive, and change its cards, custodians and keys.",
        "backup": "Split the hive's keys among its custodians, and restore them.",
    },
}
_PANEL_OF = {name: panel for panel, commands in _PANELS.items() for name in commands}
COMMANDS = {name: summary for commands in _PANELS.values() for name, summary in commands.items()}


def main() -> None:
    try:
        config, arguments = settings.take_option(sys.argv[1:])
        command = get_command(build_app(*arguments[:1]))
        _show_flags_bare(command)
        _name_variables(command, "CARDHIVE")
        with coming_from(system_origin("command")):
            command(config + arguments, prog_name="cardhive", auto_envvar_prefix="CARDHIVE")
    except KeyboardInterrupt:
        sys.exit(output.ExitStatus.INTERRUPTED)
    except CardhiveError as error:
        output.complain(str(error))
        for advice in getattr(error, "__notes__", ()):
            output.warn(advice)
        sys.exit(_status_of(error))
    except Exception as error:
        # Python's own status for this is 1, which a script would take for a refusal.
        print(f"cardhive has a bug: {describe_bug(error)}", file=sys.stderr)
        sys.exit(output.ExitStatus.BUG)


def _status_of(error: CardhiveError) -> output.ExitStatus:
    if isinstance(error, UnavailableError | OverloadedError) and not isinstance(error, DiskError):
        return output.ExitStatus.UNAVAILABLE
    if isinstance(error, OutOfCreditsError):
        return output.ExitStatus.OUT_OF_CREDITS
    return output.ExitStatus.ERROR


def build_app(*wanted: str) -> typer.Typer:
    app = typer.Typer(
        callback=_start, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )
    for name, summary in COMMANDS.items():
        if name not in wanted:
            app.add_typer(typer.Typer(), name=name, help=summary, rich_help_panel=_PANEL_OF[name])
        elif (part := _load(name)).info.name == name:
            app.add_typer(part, help=summary, no_args_is_help=not part.registered_callback)
        else:
            app.add_typer(part)  # A Typer without a name holds a single command.
    return app


def _show_flags_bare(command: Any) -> None:
    """Typer would follow each with <bool>, as if it took a value."""
    for parameter in command.get_params(typer.Context(command)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for part in getattr(command, "commands", {}).values():
        _show_flags_bare(part)


def _name_variables(command: Any, prefix: str) -> None:
    """Typer would name each after its Python parameter, as NAMES for `--name`."""
    for parameter in command.params:
        if getattr(parameter, "allow_from_autoenv", False) and not parameter.envvar:
            name = f"{prefix}_{parameter.opts[0].removeprefix('--')}"
            parameter.envvar = name.upper().replace("-", "_")
    for name, part in getattr(command, "commands", {}).items():
        _name_variables(part, f"{prefix}_{name}")


@cache
def _load(name: str) -> typer.Typer:
    """What imports make is here to stay, so the collector need not search it, now or at exit."""
    gc.disable()
    try:
        app: typer.Typer = import_module(f"cardhive.cli.commands.{name}").app
    finally:
        gc.freeze()
        gc.enable()
    return app


def _show_version(asked: bool) -> None:
    if asked:
        output.say(f"cardhive {import_module('importlib.metadata').version('cardhive')}")
        raise typer.Exit


def _start(
    context: typer.Context,
    config: Annotated[
        Path | None,
        typer.Option(
            envvar="CARDHIVE_CONFIG",
            metavar="FILE",
            help="A TOML file of settings. This may also follow the command.",
        ),
    ] = None,
    _version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_show_version,
            is_eager=True,
            allow_from_autoenv=False,
            help="Show the version and exit.",
        ),
    ] = False,
) -> None:
    """An open network HSM made from an array of Java Cards.

    Exit status: 0 done or accepted, 1 refused or invalid, 2 or more an error.
    """
    if config:
        context.default_map = settings.load(config, context)
