"""Who owns each token. Vendors' files, and most servers' exports, do not say."""

from collections import Counter
from unicodedata import normalize

from cardhive.client import _input
from cardhive.client._import import fields, layouts, sheet
from cardhive.client._import.columns import roles_of
from cardhive.client._import.findings import Findings, RefusedFileError
from cardhive.client._import.sheet import Row
from cardhive.client._import.source import Source
from cardhive.protocol.errors import InvalidInputError

_USUAL_ROLES: list[str | None] = ["serial", "user", "pin"]


def read_owners(source: Source, findings: Findings) -> None:
    """Rows of `serial,user[,pin]`, in any order under a header, or the token janitor's export."""
    owners: dict[str, dict[str | None, str | None]] = {}
    roles = _USUAL_ROLES
    for number, row in sheet.rows(source, lambda row: len(row) > 1):
        if {"serial", "user"} <= set(roles_of(row)):
            roles = roles_of(row)
        elif not row.is_comment:
            try:
                owner = _owner(Row(normalize("NFC", cell) for cell in row), roles)
                if owners.setdefault(fields.serial(owner["serial"] or ""), owner) != owner:
                    raise InvalidInputError("an earlier line gives this token another owner")
            except InvalidInputError as error:
                raise RefusedFileError(f"line {number} of the owners' file: {error}") from None
    namesakes = Counter(token.id for token in findings.tokens)
    for token in findings.tokens:
        if (found := owners.get(token.id)) is None:
            token.warn("the owners' file does not list it")
        elif namesakes[token.id] > 1:
            token.warn("several tokens have this name, so the owners' file was not applied")
        else:
            token.user = fields.owner(found.get("user") or "") or token.user
            token.realm = found.get("realm")
            token.pin = found.get("pin") or token.pin
    if strangers := len(owners.keys() - namesakes.keys()):
        findings.warnings.append(f"{strangers:,} of the owners' rows name no token of the file")


def _owner(row: Row, roles: list[str | None]) -> dict[str | None, str | None]:
    if roles is _USUAL_ROLES and layouts.fits_janitor(row):
        user, realm = layouts.janitors_owner(row)
        return {"serial": row[1], "user": user, "realm": realm}
    if len(row) > len(roles):
        raise InvalidInputError("a row is serial,user[,pin], unless a header says otherwise")
    return {
        role: _input.text(f"the {role}", row[index]) if row.cell(index) else None
        for index, role in enumerate(roles)
        if role
    }


def settle_owners(findings: Findings) -> None:
    """The hive has no realms, so namesakes in two of them must not become one user."""
    several_realms = len({token.realm.lower() for token in findings.tokens if token.realm}) > 1
    if several_realms:
        findings.warnings.append("the file has several realms, so each owner is named USER@REALM")
    held: set[tuple[str, bytes]] = set()
    for token in findings.tokens:
        if several_realms and token.user and token.realm:
            token.user = f"{token.user}@{token.realm}"
            if len(token.user) > _input.MAX_TEXT_LENGTH:
                raise RefusedFileError(f"{token.place}: the user and realm are too long together")
        token.user = token.user or findings.hints.user
        if token.user and (token.user, token.secret) in held:
            token.user = None
            token.warn("its owner has this secret twice, so this copy gets no owner")
        elif token.user:
            held.add((token.user, token.secret))
