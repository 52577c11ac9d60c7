"""`cardhive witness …`."""

import asyncio
from typing import Annotated

import typer

from cardhive.cli import output
from cardhive.cli.authority import read_authority
from cardhive.cli.moving import To, report_move
from cardhive.cli.options import AdminKey, Json, Passphrase, Tenant, option
from cardhive.cli.rebuilding import FromStart, describe_rebuilding, rebuilt_by
from cardhive.client.admin.events import record_in
from cardhive.client.admin.witness_move import move_witness
from cardhive.client.events.draft import Draft
from cardhive.client.folder import TenantFolder

app = typer.Typer(name="witness")


@app.command()
def rebuild(
    tenant: Tenant,
    admin_key: AdminKey = None,
    passphrase_file: Passphrase = None,
    trust_label: Annotated[
        list[str] | None,
        option("Take a token or key that an earlier run asked you to check.", metavar="DIGEST"),
    ] = None,
    from_start: FromStart = False,
    accept_gaps: Annotated[
        bool,
        option("After a fail-over, go on although gaps may hide spent codes.", "--accept-gaps"),
    ] = False,
    json: Json = False,
) -> None:
    """Rebuild a lost or outdated witness from what the cards say. It is safe to run again."""
    key, key_path = read_authority("admin", tenant, admin_key, passphrase_file)
    rebuilt = asyncio.run(
        rebuilt_by(
            tenant, key, key_path, trust_label or (), from_start=from_start, accept_gaps=accept_gaps
        )
    )
    if json:
        output.as_json(vars(rebuilt), nulls=True)
    else:
        describe_rebuilding(rebuilt)


@app.command()
def move(tenant: Tenant, to: To, json: Json = False) -> None:
    """Move the witness to PostgreSQL, for gateways on several hosts. Stop the gateways first."""
    folder = TenantFolder(tenant)
    target, rows = move_witness(folder, to)
    # Not after a failure: the file must then stay as it was copied.
    asyncio.run(record_in(folder, Draft("move_witness")))
    report_move(folder.witness_path, target, rows, f"Copy {tenant} to each gateway's host.", json)
