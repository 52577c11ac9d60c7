"""The SDK's front: it checks arguments, and hands the work to tokens and keys."""

import os
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Self

from cardhive.client import _input
from cardhive.client._connection import Connection, connect
from cardhive.client._credits import read_balance
from cardhive.client._keys.methods import KeyMethods
from cardhive.client._kms.methods import KmsMethods
from cardhive.client._logins.login import Logins
from cardhive.client._logins.marks import Marks
from cardhive.client._logins.recovery import RecoveryCodes
from cardhive.client._names import Label
from cardhive.client._objects import Objects, expiry_of
from cardhive.client._tenant import DEFAULT_CONTEXT
from cardhive.client._tokens import Tokens, token_of
from cardhive.client._types import (
    Balance,
    Enrolment,
    Login,
    Page,
    Token,
    TokenHash,
    TokenType,
    Verdict,
)
from cardhive.protocol.codes import Hash, ObjectType
from cardhive.protocol.errors import InvalidInputError
from cardhive.protocol.payloads import COUNTER_LIMIT, Creation, Policy

_DEFAULT_WINDOW = {"hotp": 10, "totp": 1}
_MAX_WINDOW = 100
_MAX_FAILURE_LIMIT = 100


class Client(KeyMethods, KmsMethods):
    """One context of one tenant. Use it with `async with`, from any number of tasks.

    A refused code is a `Verdict`. Every exception means that the outcome is unknown, or that
    nothing was tried: never let a login through on one.
    """

    def __init__(
        self,
        tenant: str | os.PathLike[str],
        *,
        context: str = DEFAULT_CONTEXT,
        cross_check: float = 0,
    ) -> None:
        """`tenant` is the folder that `cardhive tenant create` made.

        `cross_check` is the share of keys' results, from 0 to 1, that a second card repeats.
        """
        if not isinstance(cross_check, int | float) or not 0 <= cross_check <= 1:
            raise InvalidInputError("cross_check must be a share from 0 to 1")
        self._cross_check = cross_check
        self._directory = Path(tenant)
        self._context = context
        self._stack = AsyncExitStack()
        self._open: Connection | None = None

    async def __aenter__(self) -> Self:
        if self._open:
            raise RuntimeError("this client is open already")
        self._open = await self._stack.enter_async_context(connect(self._directory, self._context))
        self._objects.session.cross_check = self._cross_check
        return self

    async def __aexit__(self, *_exception: object) -> None:
        self._open = None
        await self._stack.aclose()

    @property
    def _connection(self) -> Connection:
        if self._open is None:
            raise RuntimeError("use the client inside a `with` block")
        return self._open

    @property
    def _objects(self) -> Objects:
        return self._connection.objects

    async def enrol_token(
        self,
        id: str,
        type: TokenType = "totp",
        *,
        secret: bytes | str | None = None,
        algorithm: TokenHash = "sha1",
        digits: int = 6,
        counter: int = 0,
        period: int | None = None,
        window: int | None = None,
        backoff_after: int = 5,
        lock_after: int = 20,
        user: str | None = None,
        pin: str | None = None,
        issuer: str | None = None,
        expires_at: int | None = None,
        drift: int = 0,
        prefix: str | None = None,
        disabled: bool = False,
    ) -> Enrolment:
        """Import a secret (bytes, or base32 text), or have a card make one.

        `window` is how far HOTP looks ahead (10), or TOTP each way (1). `backoff_after` and
        `lock_after` count failures in a row, and 0 switches either off. From the Unix time
        `expires_at` on, every code is refused. `drift` is how many steps a TOTP token's clock is
        ahead. `prefix` is what a YubiKey types before its digits.
        """
        object_type = ObjectType[_input.choice("type", type, TokenType)]
        if type == "totp":
            period = _input.DEFAULT_PERIOD if period is None else period
            _input.number("period", period, 1, _input.MAX_PERIOD)
        elif period is not None:
            raise InvalidInputError("only a TOTP token has a period")
        elif drift:
            raise InvalidInputError("only a TOTP token has a drift")
        window = _DEFAULT_WINDOW[type] if window is None else window
        policy = Policy(
            Hash[_input.choice("algorithm", algorithm, TokenHash)],
            _input.number("digits", digits, 6, 8),
            _input.number("window", window, 0, _MAX_WINDOW),
            _input.number("backoff_after", backoff_after, 0, _MAX_FAILURE_LIMIT),
            _input.number("lock_after", lock_after, 0, _MAX_FAILURE_LIMIT),
        )
        label = Label(
            kind="token",
            id=_input.text("an id", id),
            user=None if user is None else _input.text("user", user),
            period=period,
            prefix=None if prefix is None else _input.prefix(prefix),
            disabled=bool(disabled),
        )
        return await Tokens(self._objects).enrol(
            label,
            Creation(object_type, policy.encode(), expiry=expiry_of(expires_at)),
            None if secret is None else _input.secret_bytes(secret),
            _input.number("counter", counter, 0, COUNTER_LIMIT - 1),
            None if pin is None else _input.text("a PIN", pin),
            self._connection.tenant.name if issuer is None else _input.text("issuer", issuer),
            _input.number("drift", drift, -_input.MAX_DRIFT, _input.MAX_DRIFT),
        )

    async def verify(
        self, id: str, code: str, *, pin: str | None = None, at: int | None = None
    ) -> Verdict:
        """A code is accepted once, and closes the earlier ones. `at` stands in for Unix time."""
        return await Tokens(self._objects).verify(id, code, pin, at)

    async def resync(self, id: str, codes: Sequence[str], *, at: int | None = None) -> Verdict:
        """Find a token again by two codes in a row, within 1,000 steps."""
        return await Tokens(self._objects).resync(id, codes, at)

    async def unlock(self, id: str) -> None:
        """Clear a token's failures, with its back-off and its lock."""
        await Tokens(self._objects).unlock(id)

    async def get_token(self, id: str) -> Token:
        return token_of(await self._objects.get("token", id))

    async def list_tokens(
        self,
        *,
        user: str | None = None,
        search: str | None = None,
        after: str | None = None,
        limit: int = 100,
    ) -> Page[Token]:
        """In order of id. `search` finds a part of an id or of a user's name, in any case."""
        return await Tokens(self._objects).page(user, search, after, limit)

    async def delete_token(self, id: str) -> None:
        await Marks(self._objects).delete_token(id)

    async def disable_token(self, id: str) -> None:
        """Refuse its codes until it is enabled. That holds here even if the hive is down."""
        await Marks(self._objects).disable(id)

    async def enable_token(self, id: str) -> None:
        await Marks(self._objects).enable(id)

    async def login(
        self, user: str | None, password: str, *, token: str | None = None, at: int | None = None
    ) -> Login:
        """Try a PIN and a code, typed as one, on a user's tokens and recovery codes, or on one."""
        return await Logins(self._objects).login(user, password, token, at)

    async def issue_recovery_codes(
        self, user: str, *, count: int = 10, pin: str | None = None
    ) -> list[str]:
        """Replace the user's codes. Each serves for one `login`, and cannot be had again."""
        return await RecoveryCodes(self._objects).issue(user, count, pin)

    async def import_recovery_codes(
        self, user: str, codes: Sequence[str], *, pin: str | None = None
    ) -> int:
        """Bring a user's scratch codes along, and count those added. A second call adds none."""
        return await RecoveryCodes(self._objects).bring(user, codes, pin)

    async def count_recovery_codes(self, user: str) -> int:
        """Those that are neither spent nor locked."""
        return await RecoveryCodes(self._objects).left(user)

    async def revoke_recovery_codes(self, user: str) -> None:
        await RecoveryCodes(self._objects).revoke(user)

    async def balance(self, key: str | None = None) -> Balance:
        """The tenant's credits, or those of a key with its own budget. Every card signs for it."""
        return await read_balance(self._connection, key)

    async def remove_expired(self) -> int:
        """Delete the tokens and keys that have expired, and return their number."""
        return await self._objects.remove_expired()
