"""The operator's commands, which take its bearer token and no tenant's folder."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Self, TypeVar

import typer

from cardhive.cli import asking, output
from cardhive.cli.options import Ca, Controller, Json, OperatorToken, Yes, option, time_option
from cardhive.client._remote import Remote
from cardhive.host.tls import read_certificates
from cardhive.protocol.codes import Size
from cardhive.protocol.documents import Document, validate
from cardhive.protocol.errors import InvalidInputError, NotFoundError
from cardhive.protocol.messages import Archive, Archiving, Done, TenantList
from cardhive.protocol.overview import TenantUses

_Reply = TypeVar("_Reply", bound=Document)

_MIN_ID_DIGITS = 4

Why = Annotated[str, option("For the log.", metavar="TEXT")]

tenant_commands = typer.Typer()
audit_commands = typer.Typer()


@dataclass(frozen=True)
class Operator:
    url: str
    ca: str | None
    token: str = field(repr=False)

    @classmethod
    def of(cls, url: str, ca: Path | None, token_file: Path) -> Self:
        return cls(url, read_certificates(ca) if ca else None, asking.operator_token(token_file))

    def call(
        self, method: str, path: str, reply: type[_Reply], body: Document | None = None
    ) -> _Reply:
        return asyncio.run(self.ask(method, path, reply, body))

    async def ask(
        self, method: str, path: str, reply: type[_Reply], body: Document | None = None
    ) -> _Reply:
        async with aclosing(await Remote.open(self.url, self.ca)) as remote:
            return await remote.call(method, path, reply, body, token=self.token, slow=True)


def pick(noun: str, given: str, known: Sequence[tuple[str, str | None]]) -> str:
    """The one id that `given` means, of these ids with their names."""
    start = given.lower() if len(given) >= _MIN_ID_DIGITS else " "
    found = {id for id, _ in known if id == start}
    found = found or {id for id, name in known if name == given or id.startswith(start)}
    if not found:
        raise NotFoundError(f"the controller has no such {noun}")
    if len(found) > 1:
        raise InvalidInputError(f"{len(found)} {noun}s fit that: give the whole id")
    return found.pop()


@tenant_commands.command("list")
def list_tenants(
    controller: Controller,
    ca: Ca = None,
    operator_token_file: OperatorToken = asking.STDIN,
    json: Json = False,
) -> None:
    """For the operator: list a controller's tenants, with their use, limits and credits."""
    listed = Operator.of(controller, ca, operator_token_file).call("GET", "/v1/tenants", TenantUses)
    if json:
        output.as_json(listed.model_dump(mode="json"))
    else:
        rows = [
            (
                it.id.hex(),
                it.generation,
                it.answered,
                it.credits,
                "suspended" if it.suspended else it.limit_per_second,
                it.name,
            )
            for it in listed.tenants
        ]
        output.table(["id", "generation", "answered", "credits", "limit", "name"], rows)


@tenant_commands.command()
def remove(
    id: Annotated[str, typer.Argument(metavar="ID", help="As `tenant list` shows it.")],
    controller: Controller,
    ca: Ca = None,
    operator_token_file: OperatorToken = asking.STDIN,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """For the operator: delete a tenant's contexts and objects, and give up its credits."""
    if not re.fullmatch(f"[0-9a-f]{{{2 * Size.TENANT}}}", id := id.lower()):
        raise InvalidInputError(
            f"a tenant's id has {2 * Size.TENANT} hex digits: see `tenant list`"
        )
    operator = Operator.of(controller, ca, operator_token_file)
    names = {it.id.hex(): it.name for it in operator.call("GET", "/v1/tenants", TenantList).tenants}
    if id not in names:
        raise NotFoundError("the controller has no tenant with this id")
    asking.confirm(f"Remove the tenant {names[id]!r}, with all its tokens and keys?", yes=yes)
    operator.call("DELETE", f"/v1/tenants/{id}", Done)
    output.report({"id": id, "removed": True}, f"Removed {names[id]}.", json=json)


@audit_commands.command()
def archive(
    before: Annotated[int, time_option("Move what the cards signed before this.")],
    controller: Controller,
    ca: Ca = None,
    operator_token_file: OperatorToken = asking.STDIN,
    json: Json = False,
) -> None:
    """For the operator: move old records out of the controller's database, into a file."""
    archiving = validate(Archiving, {"before": before}, "the time")
    operator = Operator.of(controller, ca, operator_token_file)
    moved = operator.call("POST", "/v1/audit/archive", Archive, archiving)
    sentence = "No record in the database is that old."
    if moved.file:
        checkpoints = output.counted(moved.checkpoints, "checkpoint")
        sentence = f"Moved the records of {checkpoints} to {moved.file}, on the controller's host."
    output.report(moved.model_dump(), sentence, json=json)
