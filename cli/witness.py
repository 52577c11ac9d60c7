"""`cardhive witness …`."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

import typer

from cardhive.cli import moving, output
from cardhive.cli.authority import read_authority
from cardhive.cli.options import AdminKey, Json, Passphrase, Tenant
from cardhive.cli.output import counted
from cardhive.client._admin import Admin
from cardhive.client._authority import Authority
from cardhive.client._rebuild import Rebuilding, rebuild_witness
from cardhive.client._tenant import TenantFolder
from cardhive.client._witness import Witness
from cardhive.host.location import Location
from cardhive.protocol.codes import Right
from cardhive.protocol.errors import CardhiveError

_PROGRESS_SECONDS = 5.0

app = typer.Typer(name="witness")
app.add_typer(moving.witness_commands)


@app.command()
def rebuild(
    tenant: Tenant,
    admin_key: AdminKey = None,
    passphrase_file: Passphrase = None,
    json: Json = False,
) -> None:
    """Rebuild a lost or outdated witness from what the cards say. It is safe to run again."""
    key, key_path = read_authority("admin", tenant, admin_key, passphrase_file)
    rebuilt = asyncio.run(rebuilt_by(tenant, key, key_path))
    if json:
        output.as_json(vars(rebuilt), nulls=True)
    else:
        describe_rebuilding(rebuilt)


async def rebuilt_by(tenant: Path, key: Authority, key_path: Path) -> Rebuilding:
    """The admin's lock is held throughout, since a rotation would end the rebuild's context."""
    async with Admin.open(tenant, key, key_path) as admin:
        context = await admin.issue(Right.AUDIT)
        progress = asyncio.create_task(_show_progress(TenantFolder(tenant).witness_location()))
        try:
            return await rebuild_witness(tenant, context)
        finally:
            progress.cancel()
            await asyncio.wait([progress])


def describe_rebuilding(rebuilt: Rebuilding) -> None:
    output.say(f"The cards vouched for {counted(rebuilt.objects, 'object')} in the witness.")
    for heading, items in {
        "Deleted earlier, and still refused": rebuilt.deleted,
        "Moved past codes that may be spent, so they may need a resync": rebuilt.advanced,
        "Disabled earlier, and still disabled": rebuilt.disabled,
        "Left out": rebuilt.left_out,
    }.items():
        if items:
            output.say(f"{heading}:", "bold")
        for item in items:
            output.say(f"  {item}")
    if rebuilt.unseen_at_most is None:
        output.warn(
            "A card did not answer, so any number of spent codes and deletions may be hidden."
        )
        output.warn("Run `cardhive witness rebuild` again when it is back.")
    elif rebuilt.unseen_at_most:
        unseen = counted(rebuilt.unseen_at_most, "operation")
        output.warn(f"Gaps in the audit trail could hide {unseen}: spent codes, or deletions.")


async def _show_progress(location: Location) -> None:
    """Each report waits longer than the last, since counting a large witness takes a while."""
    began = time.monotonic()
    while True:
        await asyncio.sleep(max(_PROGRESS_SECONDS, (time.monotonic() - began) / 10))
        with suppress(CardhiveError):
            witness = await Witness.open(location)
            try:
                known = counted(sum([len(page) async for page in witness.walk()]), "object")
            finally:
                await witness.close()
            output.warn(f"Rebuilding for {time.monotonic() - began:.0f} s: {known} so far.")
