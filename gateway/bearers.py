"""A gateway's bearer tokens: a file of their hashes, which may change while the gateway runs."""

import hashlib
import logging
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from cardhive.client import inputs
from cardhive.client.objects.service import clock
from cardhive.host.files import (
    exclusive,
    explaining_os_errors,
    private_directory,
    read_file,
    write_private,
)
from cardhive.host.http.tokens import token_at
from cardhive.protocol.channel import CLOCK_MODULUS
from cardhive.protocol.context import MAX_GROUPS
from cardhive.protocol.documents import Document, Hex, parse
from cardhive.protocol.errors import (
    ConflictError,
    InvalidInputError,
    NotFoundError,
    UnauthorizedError,
    UnavailableError,
)

Scope = Literal[
    "verify", "read", "helpdesk", "recovery", "enrol", "use-keys", "manage-keys", "events",
    "metrics", "all",
]  # fmt: skip

DEFAULT = "default"
MAX_BEARERS = 1000

_MAX_FILE_BYTES = 4 * 1024 * 1024
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,62}")

_log = logging.getLogger("cardhive.bearers")


@dataclass(frozen=True, kw_only=True)
class Bearer:
    name: str
    scopes: list[Scope]
    created_at: int
    expires_at: int | None = None
    groups: list[str] | None = None
    """Without them, it reaches every key that the gateway's context does."""


@dataclass(frozen=True, kw_only=True)
class IssuedBearer(Bearer):
    """`token` cannot be had a second time."""

    token: str = field(repr=False)


@dataclass(frozen=True)
class BearerList:
    bearers: list[Bearer]


class _StoredBearer(Document):
    sha256: Hex
    scopes: list[Scope]
    created_at: int
    expires_at: int | None = None
    groups: list[str] | None = None

    def bearer(self, name: str) -> Bearer:
        return Bearer(name=name, **self.model_dump(exclude={"sha256"}))


class _BearerFile(Document):
    format: Literal["cardhive-bearers-1"] = "cardhive-bearers-1"
    bearers: dict[str, _StoredBearer]


def gateway_folder(tenant: Path, context: str, data: Path | None) -> Path:
    """One for each context, so that a gateway's callers cannot use another's rights."""
    return data or tenant / "gateways" / context


def described(name: str, scopes: Sequence[str], groups: Sequence[str] | None) -> str:
    """For an event."""
    return f"{name}: {', '.join(scopes)}" + (f"; groups: {', '.join(groups)}" if groups else "")


class Bearers:
    """The methods that are not async block."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "bearers.json"
        self.default_path = folder / "gateway.token"
        self._stamp: tuple[int, ...] | None = None
        self._by_hash: dict[bytes, Bearer] = {}

    async def authenticate(self, token: str) -> Bearer:
        """Looks at the file each time, so that a revocation holds from the next request on."""
        self._refresh()
        bearer = self._by_hash.get(_hash(token))
        if bearer is None:
            raise UnauthorizedError("the bearer token is wrong")
        if bearer.expires_at is not None and bearer.expires_at <= clock():
            raise UnauthorizedError("the bearer token has expired")
        return bearer

    async def require_readable(self) -> None:
        self._refresh()

    def default_token(self, *, always: bool = False) -> str | None:
        """The one in `gateway.token`, with every scope. Revoked in favour of others, it is gone."""
        with self._editing() as records:
            if records and DEFAULT not in records and not always:
                return None
            token = token_at(self.default_path)
            if DEFAULT not in records or records[DEFAULT].sha256 != _hash(token):
                records[DEFAULT] = _StoredBearer(
                    sha256=_hash(token), scopes=["all"], created_at=clock()
                )
            return token

    def create(
        self,
        name: str,
        scopes: Sequence[str],
        expires_at: int | None = None,
        groups: Sequence[str] | None = None,
    ) -> IssuedBearer:
        if not _NAME.fullmatch(name) or name == DEFAULT:
            raise InvalidInputError(
                "a bearer token's name has 1 to 63 lower-case letters, digits, dots, hyphens and "
                f"underscores, and is not {DEFAULT}"
            )
        for scope in scopes or [""]:
            inputs.choice("a scope", scope, Scope)
        if expires_at is not None:
            inputs.number("the expiry, a time to come,", expires_at, clock() + 1, CLOCK_MODULUS - 1)
        token = secrets.token_hex(32)
        record = _StoredBearer(
            sha256=_hash(token),
            scopes=[scope for scope in get_args(Scope) if scope in scopes],
            created_at=clock(),
            expires_at=expires_at,
            groups=None if groups is None else inputs.groups(groups, MAX_GROUPS),
        )
        with self._editing() as records:
            if name in records:
                raise ConflictError(f"a bearer token is named {name} already")
            if len(records) >= MAX_BEARERS:
                raise InvalidInputError(f"a gateway has at most {MAX_BEARERS} bearer tokens")
            records[name] = record
        return IssuedBearer(**vars(record.bearer(name)), token=token)

    def revoke(self, name: str) -> None:
        with self._editing() as records:
            if records.pop(name, None) is None:
                raise NotFoundError("there is no bearer token with this name")
            if name == DEFAULT:
                with explaining_os_errors("remove", self.default_path):
                    self.default_path.unlink(missing_ok=True)

    def all(self) -> list[Bearer]:
        return [record.bearer(name) for name, record in sorted(self._read().items())]

    def _refresh(self) -> None:
        try:
            with explaining_os_errors("read", self.path):
                status = self.path.stat()
            stamp = (status.st_ino, status.st_ctime_ns, status.st_size)
            if stamp != self._stamp:
                self._by_hash = {it.sha256: it.bearer(name) for name, it in self._read().items()}
                # Two changes within one tick of the file system's clock could look alike.
                self._stamp = stamp if clock() > status.st_ctime + 1 else None
        except InvalidInputError as error:
            _log.error("every bearer token is refused: %s", error)
            raise UnavailableError("the gateway cannot read its list of bearer tokens") from None

    def _read(self) -> dict[str, _StoredBearer]:
        with explaining_os_errors("read", self.path):
            if not self.path.exists():
                return {}
        data = read_file(self.path, limit=_MAX_FILE_BYTES)
        return parse(_BearerFile, data, str(self.path)).bearers

    @contextmanager
    def _editing(self) -> Iterator[dict[str, _StoredBearer]]:
        with exclusive(private_directory(self.path.parent) / "bearers.lock", wait=True):
            before = self._read()
            yield (records := dict(before))
            if records != before:
                write_private(self.path, _BearerFile(bearers=records).to_file())


def _hash(token: str) -> bytes:
    """A token is random and long, so a fast hash without a salt gives nothing away."""
    return hashlib.sha256(token.encode()).digest()
