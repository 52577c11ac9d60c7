"""`cardhive console …`: operators' accounts, and what the console shows."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

import typer

from cardhive.cli import asking, output
from cardhive.cli.operator import Operator, Why, reason_of, report_change
from cardhive.cli.options import (
    Ca,
    Controller,
    Json,
    Limit,
    OperatorToken,
    Yes,
    file_option,
    option,
)
from cardhive.host.files import explaining_os_errors, write_personal
from cardhive.host.tls import read_certificates
from cardhive.protocol.documents import validate
from cardhive.protocol.errors import ConflictError, InvalidInputError
from cardhive.protocol.messages.base import Done
from cardhive.protocol.messages.operators import (
    NAME_PATTERN,
    Credentials,
    Invitation,
    LogEntry,
    LogPage,
    NewOperator,
    NewRole,
    OperatorList,
    Outcome,
    Role,
    Session,
)
from cardhive.protocol.messages.overview import Overview

app = typer.Typer(name="console")


def _checked_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name := name.lower()):
        raise InvalidInputError(
            "an operator's name has up to 64 letters, digits and . _ @ -, "
            "and starts with a letter or a digit"
        )
    return name


Name = Annotated[str, typer.Argument(metavar="NAME", callback=_checked_name, help="The operator.")]
PasswordFile = Annotated[Path, file_option("The operator's password. - is stdin, or a prompt.")]


@app.command()
def invite(
    name: Name,
    controller: Controller,
    role: Annotated[Role | None, option("A new account is read-only unless you say.")] = None,
    reason: Why = "",
    ca: Ca = None,
    operator_token_file: OperatorToken = asking.STDIN,
    json: Json = False,
) -> None:
    """Print a link at which a new operator, or one who forgot theirs, chooses a password."""
    why, operator = reason_of(reason), Operator.of(controller, ca, operator_token_file)
    roles = {
        it.name: it.role for it in operator.call("GET", "/v1/operators", OperatorList).operators
    }
    if name not in roles:
        roles[name] = role or "read-only"
        new = NewOperator(name=name, role=roles[name], reason=reason)
        operator.call("POST", "/v1/operators", Done, new)
    elif role not in (None, roles[name]):
        raise ConflictError(f"{name} is {roles[name]}: `cardhive console role` changes that")
    invitation = operator.call("POST", f"/v1/operators/{name}/invitation", Invitation, why)
    url, until = operator.url.rstrip("/") + invitation.path, invitation.until
    facts = {"name": name, "role": roles[name], "url": url, "until": until}
    output.report(facts | {"resets": invitation.resets}, url, json=json)
    if not json:
        purpose = "resets the password of" if invitation.resets else "is for"
        output.warn(
            f"It {purpose} {name} ({roles[name]}), and works once, until {output.date(until)}."
        )


@app.command()
def add(
    name: Name,
    controller: Controller,
    role: Annotated[Role, option("What the operator may do.")] = "read-only",
    password_file: PasswordFile = asking.STDIN,
    reason: Why = "",
    ca: Ca = None,
    operator_token_file: OperatorToken = asking.STDIN,
    json: Json = False,
) -> None:
    """Make an account with a password that you give."""
    operator = Operator.of(controller, ca, operator_token_file)
    password = asking.secret(password_file, "password", twice=True)
    given = {"name": name, "role": role, "password": password, "reason": reason}
    new = validate(NewOperator, given, "the account")
    operator.call("POST", "/v1/operators", Done, new)
    output.report({"name": name, "role": role}, f"Added {name} ({role}).", json=json)


@app.command()
def operators(
    controller: Controller,
    ca: Ca = None,
    operator_token_file: OperatorToken = asking.STDIN,
    json: Json = False,
) -> None:
    """List who can sign in."""
    operator = Operator.of(controller, ca, operator_token_file)
    listed = operator.call("GET", "/v1/operators", OperatorList)
    if json:
        output.as_json(listed.model_dump(mode="json"))
        return
    rows = [
        (it.name, it.role, it.has_password, _date(it.invited_until), _date(it.last_login))
        for it in listed.operators
    ]
    output.table(["name", "role", "password", "invited until", "last sign-in"], rows)


@app.command("role")
def set_role(
    name: Name,
    role: Annotated[Role, typer.Argument(help="What the operator may do.", case_sensitive=False)],
    controller: Controller,
    reason: Why = "",
    ca: Ca = None,
    operator_token_file: OperatorToken = asking.STDIN,
    json: Json = False,
) -> None:
    """Change an operator's role."""
    new = validate(NewRole, {"role": role, "reason": reason}, "the request")
    operator = Operator.of(controller, ca, operator_token_file)
    changed = operator.call("PUT", f"/v1/operators/{name}/role", Outcome, new).changed
    sentence = f"{name} is {'now ' if changed else ''}{role}."
    report_change({"name": name, "role": role}, sentence, changed=changed, json=json)


@app.command()
def remove(
    name: Name,
    controller: Controller,
    reason: Why = "",
    ca: Ca = None,
    operator_token_file: OperatorToken = asking.STDIN,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Delete an operator's account, and end its sessions."""
    why, operator = reason_of(reason), Operator.of(controller, ca, operator_token_file)
    asking.confirm(f"Remove the operator {name}?", yes=yes)
    operator.call("DELETE", f"/v1/operators/{name}", Done, why)
    output.report({"name": name, "removed": True}, f"Removed {name}.", json=json)


@app.command()
def login(
    name: Name,
    out: Annotated[Path, file_option("A new file for the token, for --operator-token-file.")],
    controller: Controller,
    password_file: PasswordFile = asking.STDIN,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Get a token with which commands act under your own name and role."""
    if out.exists():
        raise ConflictError(f"{out} exists already: remove it, or name another file")
    given = {"name": name, "password": asking.secret(password_file, "password")}
    stranger = Operator(controller, read_certificates(ca) if ca else None, token="")
    session = stranger.call("POST", "/v1/login", Session, validate(Credentials, given, "the login"))
    write_personal(out, session.token.encode() + b"\n")
    sentence = f"Signed in as {name} ({session.role}), until {output.date(session.until)}."
    output.report(session.model_dump(exclude={"token"}), sentence, json=json)


@app.command()
def logout(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `console login` wrote.")],
    controller: Controller,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """End a session, and remove its token's file."""
    Operator.of(controller, ca, file).call("POST", "/v1/logout", Done)
    if file != asking.STDIN:
        with explaining_os_errors("remove", file):
            file.unlink()
    output.report({"ended": True}, "Signed out.", json=json)


@app.command()
def log(
    controller: Controller,
    limit: Limit = 50,
    before: Annotated[str, option("Go on from this entry, to older ones.", metavar="ID")] = "",
    search: Annotated[str, option("Only entries with all these words.", metavar="TEXT")] = "",
    action: Annotated[str, option("Only actions that start so, as card.", metavar="TEXT")] = "",
    by: Annotated[str, option("Only what this operator did.", metavar="NAME")] = "",
    ca: Ca = None,
    operator_token_file: OperatorToken = asking.STDIN,
    json: Json = False,
) -> None:
    """Show who did what, the newest first."""
    if not re.fullmatch("[0-9a-f]*", before):
        raise InvalidInputError("--before takes the id that the last page ended with")
    operator = Operator.of(controller, ca, operator_token_file)
    query = {"limit": limit, "before": before, "search": search, "action": action, "by": by}
    page = operator.call("GET", f"/v1/log?{urlencode(query, errors='replace')}", LogPage)
    if json:
        output.as_json(page.model_dump(mode="json"))
        return
    rows = [(output.date(it.at), it.by, it.action, _subject(it), it.detail) for it in page.entries]
    output.table(["when", "who", "action", "subject", "detail"], rows)
    if page.next:
        output.warn(f"There are more. Go on with --before {page.next.hex()}")


@app.command()
def status(
    controller: Controller,
    ca: Ca = None,
    operator_token_file: OperatorToken = asking.STDIN,
    json: Json = False,
) -> None:
    """Sum up the cards, the audit and the hive. `card status` shows each card."""
    seen = Operator.of(controller, ca, operator_token_file).call("GET", "/v1/overview", Overview)
    if json:
        output.as_json(seen.model_dump(mode="json"))
        return
    states = Counter(card.status for card in seen.cards)
    names = ", ".join(it.name for it in seen.hive.custodians)
    output.fields(
        {
            "Cards": [f"{count} {state}" for state, count in states.items()],
            "Virtual": seen.virtual,
            "Started": output.date(seen.started),
            "Last checkpoint": _date(seen.audit.last_checkpoint),
            "Audit gaps": seen.audit.gaps,
            "Newest gap found": _date(seen.audit.last_gap),
            "Fingerprint": seen.hive.fingerprint.hex(),
            "Custodians": f"any {seen.hive.quorum} of {names}",
        }
    )


def _subject(entry: LogEntry) -> str:
    return f"{entry.name} ({entry.subject[:8]})" if entry.name else entry.subject


def _date(unix_time: int | None) -> str | None:
    return output.date(unix_time) if unix_time else None
