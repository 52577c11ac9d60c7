"""Rebuilding a witness, with its progress and its outcome in words."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cardhive.cli import output
from cardhive.cli.options import option
from cardhive.cli.output import counted
from cardhive.client.admin.rebuild import Rebuilding, rebuild_witness
from cardhive.client.admin.rotation import Admin
from cardhive.client.authority import Authority
from cardhive.client.folder import TenantFolder
from cardhive.client.witness.database import Witness
from cardhive.host.db.location import Location
from cardhive.protocol.codes import Right
from cardhive.protocol.errors import CardhiveError

_PROGRESS_SECONDS = 5.0

FromStart = Annotated[bool, option("Read the whole trail, and no summary.", "--from-start")]


async def rebuilt_by(
    tenant: Path,
    key: Authority,
    key_path: Path,
    trusted_labels: Collection[str] = (),
    *,
    signed_only: bool = False,
    from_start: bool = False,
    accept_gaps: bool = False,
) -> Rebuilding:
    """The admin's lock is held throughout, since a rotation would end the rebuild's context."""
    async with Admin.open(tenant, key, key_path) as admin:
        context = await admin.issue(Right.AUDIT)
        progress = asyncio.create_task(_show_progress(TenantFolder(tenant).witness_location()))
        try:
            return await rebuild_witness(
                tenant,
                context,
                trusted_labels,
                admin=key if signed_only else None,
                from_start=from_start,
                accept_gaps=accept_gaps,
            )
        finally:
            progress.cancel()
            await asyncio.wait([progress])


def describe_rebuilding(rebuilt: Rebuilding) -> None:
    output.say(f"The cards vouched for {counted(rebuilt.objects, 'object')} in the witness.")
    for heading, items in {
        "Deleted earlier, and still refused": rebuilt.deleted,
        "Moved past codes that may be spent, so they may need a resync": rebuilt.advanced,
        "Disabled earlier, and still disabled": rebuilt.disabled,
        "Links ended, for these users": rebuilt.invitations_ended,
        "Left out": rebuilt.left_out,
    }.items():
        if items:
            output.say(f"{heading}:", "bold")
        for item in items:
            output.say(f"  {item}")
    if rebuilt.invitations_ended:
        output.warn(
            "Every rebuild ends unopened invitations, since no card knows which links were revoked "
            "after a backup. Invite again those users who still need a token."
        )
    if rebuilt.unseen_at_most is None:
        output.warn(
            "A card did not answer, so any number of spent codes and deletions may be hidden."
        )
        output.warn("Unless it is lost, run `cardhive witness rebuild` again when it is back.")
    elif rebuilt.unseen_at_most:
        unseen = counted(rebuilt.unseen_at_most, "operation")
        output.warn(f"Gaps in the audit trail could hide {unseen}: spent codes, or deletions.")


async def _show_progress(location: Location) -> None:
    """Each report waits longer than the last, since counting a large witness takes a while."""
    began = time.monotonic()
    while True:
        await asyncio.sleep(max(_PROGRESS_SECONDS, (time.monotonic() - began) / 10))
        with suppress(CardhiveError):
            # Any other opening may declare a promoted standby whole, before it is mended.
            witness = await Witness.open(location, mending=True)
            try:
                known = counted(sum([len(page) async for page in witness.walk()]), "object")
            finally:
                await witness.close()
            output.warn(f"Rebuilding for {time.monotonic() - began:.0f} s: {known} so far.")
