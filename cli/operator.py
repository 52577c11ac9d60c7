"""What the operator's commands share. They take its bearer token and no tenant's folder."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Self, TypeVar

from cardhive.cli import asking, output
from cardhive.cli.options import option
from cardhive.client.transport.remote import Remote
from cardhive.host.tls import read_certificates
from cardhive.protocol.documents import Document, validate
from cardhive.protocol.errors import InvalidInputError, NotFoundError
from cardhive.protocol.messages.operators import Reason
from cardhive.protocol.messages.tenants import folded

_Reply = TypeVar("_Reply", bound=Document)

_MIN_ID_DIGITS = 4

Why = Annotated[str, option("For the log.", metavar="TEXT")]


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


def reason_of(given: str) -> Reason:
    return validate(Reason, {"reason": given}, "the request")


def report_change(facts: Mapping[str, object], sentence: str, *, changed: bool, json: bool) -> None:
    """`sentence` says how things stand now."""
    told = sentence if changed else f"Nothing changed: {sentence}"
    output.report({**facts, "changed": changed}, told, json=json)


def pick(noun: str, given: str, known: Sequence[tuple[str, str | None]]) -> str:
    """The one id that `given` means, of these ids with their names."""
    start = given.lower() if len(given) >= _MIN_ID_DIGITS else " "
    named = {id for id, name in known if name == given}
    named = named or {id for id, name in known if name and folded(name) == folded(given) != ""}
    found = {id for id, _ in known if id == start}
    found = found or named | {id for id, _ in known if id.startswith(start)}
    if not found:
        raise NotFoundError(f"the controller has no such {noun}")
    if len(found) > 1:
        raise InvalidInputError(f"{len(found)} {noun}s fit that: give the whole id")
    return found.pop()
