"""`cardhive database move` and `cardhive witness move`: from SQLite to PostgreSQL."""

from pathlib import Path
from typing import Annotated

import typer

from cardhive.cli import output
from cardhive.cli.options import Database, Json, Tenant, folder_option, option
from cardhive.client import _witness_schema
from cardhive.client._tenant import TenantFolder
from cardhive.controller import schema
from cardhive.host.location import POSTGRES_FORM, Postgres, parse_location, require_driver
from cardhive.host.schema import moved_path
from cardhive.protocol.errors import ConflictError, InvalidInputError

To = Annotated[
    str,
    option(f"As {POSTGRES_FORM}, with its password in ~/.pgpass or $PGPASSFILE.", metavar="URL"),
]

database_commands = typer.Typer()
witness_commands = typer.Typer()


@database_commands.command("move")
def move_store(
    data: Annotated[Path, folder_option("The controller's folder.")],
    to: To,
    database: Database = None,
    json: Json = False,
) -> None:
    """Move a stopped controller's SQLite database to PostgreSQL, whole or not at all."""
    source, target = parse_location(database) if database else data / "controller.db", Postgres(to)
    if not isinstance(source, Path):
        raise InvalidInputError("--database names the SQLite file to move, and --to the PostgreSQL")
    require_driver()
    from cardhive.host.postgres.move import move

    rows = move(source, target, schema.MIGRATIONS, schema.APPLICATION_ID)
    _report(source, target, rows, "Start the controller with that URL as --database.", json)


@witness_commands.command("move")
def move_witness(tenant: Tenant, to: To, json: Json = False) -> None:
    """Move the witness to PostgreSQL, for gateways on several hosts. Stop the gateways first."""
    folder = TenantFolder(tenant)
    before = folder.read_tenant()
    if before.witness:
        raise ConflictError(f"the witness is in {folder.witness_location()} already")
    after = before.model_copy(update={"witness": to})
    target = before.witness_at(to)
    require_driver()
    from cardhive.host.postgres.move import move

    source, layout = (
        folder.witness_path,
        (_witness_schema.MIGRATIONS, _witness_schema.APPLICATION_ID),
    )
    rows = move(source, target, *layout, switch=lambda: folder.write_tenant(after))
    _report(source, target, rows, f"Copy {tenant} to each gateway's host.", json)


def _report(source: Path, target: Postgres, rows: dict[str, int], advice: str, json: bool) -> None:
    kept = moved_path(source.resolve())
    if json:
        facts = {"database": str(target), "schema": target.schema, "rows": rows, "kept": str(kept)}
        output.as_json(facts)
        return
    output.say(f"Moved and compared {output.counted(sum(rows.values()), 'row')}, now in {target}.")
    output.say(f"The file is kept as {kept}, and is no longer used. {advice}")
