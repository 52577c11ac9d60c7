"""`cardhive key disable`, `enable`, `deleted`, `undelete`, `purge` and `move`."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from cardhive.cli import asking, output
from cardhive.cli.authority import read_authority
from cardhive.cli.groups import Group
from cardhive.cli.options import AdminKey, Context, Id, Json, Passphrase, Tenant, Yes, option
from cardhive.client import BlockingClient, inputs
from cardhive.client.admin import key_reissue, purging
from cardhive.client.admin.rotation import Admin
from cardhive.client.admin.undeleting import Candidate, SeveralKeysError, Undeleter, fingerprint_of
from cardhive.client.authority import Authority
from cardhive.client.connection import TenantConnection, connect
from cardhive.client.folder import ContextFile
from cardhive.protocol.blob import BlobHeader
from cardhive.protocol.codes import Size
from cardhive.protocol.errors import InvalidInputError
from cardhive.protocol.reissue import KEPT_DAYS

_Result = TypeVar("_Result")

_Instance = Annotated[
    str | None, option("Only this one, as `key deleted` shows it.", metavar="HEX")
]

app = typer.Typer()


@dataclass(frozen=True)
class _Listed:
    id: str | None
    """None if its label does not open."""
    instance: str
    type: str
    deleted_at: int
    hours_left: int


@app.command()
def disable(id: Id, tenant: Tenant, context: Context = "default", json: Json = False) -> None:
    """Refuse every use of a key until it is enabled."""
    with BlockingClient(tenant, context=context) as client:
        client.disable_key(id)
    output.report({"id": id, "disabled": True}, f"Disabled {id}.", json=json)


@app.command()
def enable(id: Id, tenant: Tenant, context: Context = "default", json: Json = False) -> None:
    """Let a disabled key be used again."""
    with BlockingClient(tenant, context=context) as client:
        client.enable_key(id)
    output.report({"id": id, "disabled": False}, f"Enabled {id}.", json=json)


@app.command()
def deleted(
    tenant: Tenant,
    id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="Have cards describe those with this id.")
    ] = None,
    context: Context = "default",
    json: Json = False,
) -> None:
    """List the deleted keys that the admin can still bring back."""
    if id is not None:
        count, shown = _connected(tenant, context, lambda it: Undeleter(it, id).candidates())
        if json:
            output.as_json({"id": id, "count": count, "keys": shown})
        else:
            _show_candidates(shown, count)
    elif json:
        output.as_json({"keys": _connected(tenant, context, _listed)})
    else:
        output.page(list(_Listed.__annotations__), _connected(tenant, context, _listed), None)


@app.command()
def undelete(
    id: Id,
    tenant: Tenant,
    instance: _Instance = None,
    group: Annotated[
        str | None, option("Its group from now on. By default, as it was.", metavar="NAME")
    ] = None,
    admin_key: AdminKey = None,
    passphrase_file: Passphrase = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Bring a deleted key back. A key that has taken its id is deleted in its turn."""
    wanted = _instance_of(instance)
    admin, context = _admin_context(tenant, admin_key, passphrase_file)
    asking.confirm(f"Bring back {id!r}, and delete any key that has taken its id?", yes=yes)
    try:
        done = _connected(
            tenant, context, lambda it: Undeleter(it, id).undelete(admin, wanted, group)
        )
    except SeveralKeysError as error:
        if json:
            output.as_json({"id": id, "undeleted": False, "keys": error.shown})
        else:
            _show_candidates(error.shown, error.count)
        raise
    key, displaced = done.key, done.displaced and done.displaced.hex()
    if json:
        facts = {"undeleted": True, "was_back": done.was_back, "displaced": displaced}
        output.as_json(vars(key) | facts | {"fingerprint": fingerprint_of(key)})
        return
    if done.was_back:
        output.say(f"{id} is back already. For another key of that id, give --instance.")
    else:
        output.say(f"Brought back {id}.")
    facts = {"type": key.type, "usage": key.usage, "group": key.group, "imported": key.imported}
    output.fields(facts | {"fingerprint": fingerprint_of(key)})
    if displaced:
        output.say(
            f"Another key had taken its id, and is now deleted. For {KEPT_DAYS} days, "
            f"--instance {displaced} brings that one back."
        )


@app.command()
def purge(
    id: Id,
    tenant: Tenant,
    instance: _Instance = None,
    admin_key: AdminKey = None,
    passphrase_file: Passphrase = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Have the controller drop the deleted keys of an id at once, so that none can come back."""
    wanted = _instance_of(instance)
    admin, context = _admin_context(tenant, admin_key, passphrase_file)
    keys = _connected(tenant, context, lambda it: purging.purgeable(it, id, wanted))
    # One of them may be the key in use, which an intruder has just deleted.
    if len(keys) > 1 and asking.on_terminal() and not (yes or json):
        count, shown = _connected(tenant, context, lambda it: Undeleter(it, id).candidates())
        _show_candidates(shown, count)
        output.say("To purge only one of these, give --instance.")
    which = output.counted(len(keys), "deleted key")
    asking.confirm(f"Purge {which} with the id {id!r}, for good?", yes=yes)
    instances = [it for key in keys for it in key]
    _connected(tenant, context, lambda it: purging.purge(it, admin, id, instances))
    facts = {"id": id, "purged": [it.hex() for it in instances]}
    output.report(facts, f"Purged {which} with the id {id}.", json=json)


@app.command()
def move(
    id: Id,
    tenant: Tenant,
    group: Group,
    admin_key: AdminKey = None,
    passphrase_file: Passphrase = None,
    json: Json = False,
) -> None:
    """Have a card seal a key into another group."""
    inputs.group(group)
    admin, context = _admin_context(tenant, admin_key, passphrase_file)
    key = _connected(tenant, context, lambda it: key_reissue.move_key(it, admin, id, group))
    output.report(key, f"{id} is in the group {group}.", json=json)


async def _listed(connection: TenantConnection) -> list[_Listed]:
    listed = []
    async for kept, label in purging.not_back(connection):
        key_type = BlobHeader.of(kept.header).type.name.lower()
        times = kept.deleted_at_ms // 1000, math.ceil(kept.seconds_left / 3600)
        listed.append(_Listed(label.id if label else None, kept.instance.hex(), key_type, *times))
    return sorted(listed, key=lambda it: it.deleted_at)


def _show_candidates(shown: Sequence[Candidate], count: int) -> None:
    output.page(list(Candidate.__annotations__), shown, None)
    if count > len(shown):
        output.warn(f"{count - len(shown):,} more are not shown: `cardhive key deleted` lists all.")


def _instance_of(text: str | None) -> bytes | None:
    try:
        if text is None or len(instance := bytes.fromhex(text)) == Size.INSTANCE:
            return None if text is None else instance
    except ValueError:
        pass
    raise InvalidInputError(f"--instance takes {2 * Size.INSTANCE} hex digits")


def _admin_context(
    tenant: Path, admin_key: Path | None, passphrase_file: Path | None
) -> tuple[Authority, ContextFile]:
    """The folder's contexts may lack a right or a group, and an intruder may have them."""
    key, path = read_authority("admin", tenant, admin_key, passphrase_file)

    async def issue() -> ContextFile:
        async with Admin.open(tenant, key, path) as admin:
            return await admin.issue(key_reissue.RIGHTS)

    return key, asyncio.run(issue())


def _connected(
    tenant: Path, context: str | ContextFile, work: Callable[[TenantConnection], Awaitable[_Result]]
) -> _Result:
    async def run() -> _Result:
        async with connect(tenant, context) as connection:
            return await work(connection)

    return asyncio.run(run())
