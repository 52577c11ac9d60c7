"""A login by user: one password, tried on each of the user's tokens that could have shown it."""

from contextlib import suppress

from cardhive.client import _guesses, _input
from cardhive.client._entry import Entry
from cardhive.client._logins import passwords, recovery
from cardhive.client._logins.passwords import Parts
from cardhive.client._objects import Objects, clock
from cardhive.client._tokens import Tokens, token_of
from cardhive.client._types import Login, Verdict
from cardhive.protocol.codes import Right
from cardhive.protocol.errors import (
    CardhiveError,
    IntegrityError,
    InvalidInputError,
    NotFoundError,
)
from cardhive.protocol.payloads import COUNTER_LIMIT

MAX_TOKENS = 32
MAX_PASSWORD_LENGTH = 512

# Of several refusals, the first of these tells the user most.
_REASONS = ("replayed", "wrong_code", "backoff", "locked", "disabled", "expired")

_Guess = tuple[Entry, Parts]


class Logins:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._tokens = Tokens(objects)
        self._codes = recovery.RecoveryCodes(objects)

    async def login(
        self, user: str | None, password: str, token: str | None, at: int | None
    ) -> Login:
        login = await self._login(user, password, token, at)
        self._objects.verdicts[login.reason] += 1
        return login

    async def _login(
        self, user: str | None, password: str, token: str | None, at: int | None
    ) -> Login:
        self._objects.session.require(Right.VERIFY)
        _check(password)
        tokens, codes = await self._means(user, token)
        guesses = _guesses_at_tokens(tokens, password)
        if any(self._tokens.was_last_used(entry, parts.code) for entry, parts in guesses):
            return Login(accepted=False, reason="replayed")
        guesses += _guesses_at_codes(codes, password)
        if not (user and any(recovery.has_pin(entry) for entry, _ in guesses)):
            return await self._try_each(guesses, [], at, stray=token is None)
        now = clock() if at is None else _input.number("the time", at, 0, COUNTER_LIMIT - 1)
        async with self._codes.turn_at_pin(user, now) as refusal:
            if refusal is None:
                return await self._try_each(guesses, [], at, stray=True)
        others = [guess for guess in guesses if not recovery.has_pin(guess[0])]
        return await self._try_each(others, [refusal], at, stray=True)

    async def _try_each(
        self, guesses: list[_Guess], refusals: list[Verdict], at: int | None, *, stray: bool
    ) -> Login:
        damage = None
        for entry, parts in guesses:
            try:
                verdict = await self._try(entry, parts, at, stray=stray)
            except NotFoundError:
                continue
            except IntegrityError as error:  # One damaged token must not shut out the others.
                damage = error
                continue
            if verdict:
                return await self._accepted(entry, [it for it, _ in guesses], at)
            refusals.append(verdict)
        if damage:
            raise damage
        if not refusals:
            return Login(accepted=False, reason="malformed_code")
        best = min(refusals, key=lambda it: (_REASONS.index(str(it.reason)), it.retry_after or 0))
        return Login(**vars(best))

    async def _means(self, user: str | None, token: str | None) -> tuple[list[Entry], list[Entry]]:
        """The tokens and the recovery codes that may serve."""
        if token is not None:
            entry = await self._objects.get("token", token)
            if user is not None and entry.user != user:
                raise NotFoundError("this user has no token with this id")
            return [entry], []
        if user is None:
            raise InvalidInputError("a login needs a user or a token")
        codes = await self._codes.of(user)
        tokens = await self._objects.witness.page("token", "", MAX_TOKENS + 1, user)
        if len(tokens) > MAX_TOKENS:
            raise InvalidInputError(f"this user has more than {MAX_TOKENS} tokens: name one")
        if not tokens and not codes:
            raise NotFoundError("this user has no token")
        return tokens, codes

    async def _try(self, seen: Entry, parts: Parts, at: int | None, *, stray: bool) -> Verdict:
        async with self._objects.hold(seen.kind, seen.id) as entry:
            if entry.instance != seen.instance:
                raise NotFoundError("the token was replaced")
            return await self._tokens.check(entry, parts.code, parts.pin, at, stray=stray)

    async def _accepted(self, winner: Entry, fitting: list[Entry], at: int | None) -> Login:
        if Right.UNLOCK in self._objects.session.context.terms.rights:
            for entry in fitting:
                # The code is spent, so the login stands whatever becomes of this.
                with suppress(CardhiveError):
                    if entry is not winner:
                        await self._forgive(entry, clock() if at is None else at)
        if winner.kind == "token":
            return Login(accepted=True, token=winner.id, type=token_of(winner).type)
        return Login(accepted=True, type="recovery")

    async def _forgive(self, seen: Entry, now: int) -> None:
        """`seen` is from before this login. Only a help desk lifts a lock that stood then."""
        if token_of(seen).locked:
            return
        async with self._objects.hold(seen.kind, seen.id) as entry:
            if entry.instance == seen.instance and _guesses.recent_strays(entry, now):
                await self._tokens.clear_card(entry, lambda it: _guesses.without_strays(it, now))


def _check(password: str) -> None:
    if not isinstance(password, str) or len(password) > MAX_PASSWORD_LENGTH:
        raise InvalidInputError(f"a password is text of at most {MAX_PASSWORD_LENGTH} characters")
    _input.encodable("the password", password)


def _guesses_at_tokens(tokens: list[Entry], password: str) -> list[_Guess]:
    """The last one used comes first, so a right code passes over each other token once at most."""
    guesses = []
    for entry in sorted(tokens, key=lambda it: (-it.used_at, it.failures)):
        token = token_of(entry)
        if parts := passwords.for_token(password, token.digits, token.prefix, token.has_pin):
            guesses.append((entry, parts))
    return [guess for guess in guesses if guess[1].has_prefix] or guesses


def _guesses_at_codes(codes: list[Entry], password: str) -> list[_Guess]:
    return [
        (entry, recovery.as_guess(parts))
        for entry in codes
        if not recovery.is_spent(entry)
        and (parts := passwords.for_mask(password, entry.mask or ""))
    ]
