"""Single-use recovery codes.

To a card, each is the PIN of an HOTP token that stands at its very last counter. So the card
alone can tell a right one, counts the wrong ones, and has no counter left after the first use.
The token's seed is public, and plays no part.
"""

import re
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import filterfalse

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.hotp import HOTP

from cardhive.client import _guesses, _input
from cardhive.client._entry import Entry
from cardhive.client._logins.passwords import DIGIT, LETTER_OR_DIGIT, PIN, Parts, ungrouped
from cardhive.client._names import Label
from cardhive.client._objects import Objects
from cardhive.client._tokens import Tokens
from cardhive.client._types import Verdict
from cardhive.protocol.codes import Hash, ObjectType, Right
from cardhive.protocol.errors import InvalidInputError, NotFoundError
from cardhive.protocol.messages import MAX_PAGE
from cardhive.protocol.payloads import COUNTER_LIMIT, Creation, Policy

MAX_CODES = 20

_POLICY = Policy(Hash.SHA1, digits=6, window=0, backoff_after=5, lock_after=20)
_SEED = bytes(20)
_LAST_COUNTER = COUNTER_LIMIT - 1
_ONLY_DIGITS = HOTP(_SEED, _POLICY.digits, SHA1()).generate(_LAST_COUNTER).decode()
# Without i, l, o, 0 and 1, which are misread on paper.
_ALPHABET = "abcdefghjkmnpqrstuvwxyz23456789"
_SECRET_LENGTH = 11
_GROUP = 4


def as_guess(parts: Parts) -> Parts:
    """The PIN and the digits that a card takes for a recovery code."""
    return Parts(f"{parts.code} {parts.pin}", _ONLY_DIGITS)


def is_spent(entry: Entry) -> bool:
    return entry.next_counter > _LAST_COUNTER


def has_pin(entry: Entry) -> bool:
    return (entry.mask or "").startswith(PIN)


def _failures_at_pin(unspent: list[Entry]) -> int:
    """Codes of one mask are all tried on the same password, which is one guess."""
    by_mask: dict[str | None, int] = {}
    for entry in filter(has_pin, unspent):
        by_mask[entry.mask] = max(by_mask.get(entry.mask, 0), entry.failures)
    return sum(by_mask.values())


class RecoveryCodes:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    async def of(self, user: str) -> list[Entry]:
        return await self._objects.witness.page("recovery", "", MAX_PAGE, _input.text("user", user))

    async def left(self, user: str) -> int:
        unspent = list(filterfalse(is_spent, await self.of(user)))
        at_pin = _failures_at_pin(unspent)
        return sum(not _POLICY.is_locked(at_pin if has_pin(it) else it.failures) for it in unspent)

    @asynccontextmanager
    async def turn_at_pin(self, user: str, now: int) -> AsyncIterator[Verdict | None]:
        """Gives why the PIN may not be tried now. Else each code would add its own guesses."""
        async with self._objects.turns.take(self._objects.id_of("recovery", user)):
            unspent = [it for it in await self.of(user) if has_pin(it) and not is_spent(it)]
            failures = _failures_at_pin(unspent)
            barriers = (_guesses.barrier(_POLICY, failures, it.not_before, now) for it in unspent)
            yield next((it for it in barriers if it is not None), None)

    async def issue(self, user: str, count: int, pin: str | None) -> list[str]:
        """Each starts with a letter of its own, so that a login asks a card about one only."""
        _input.number("count", count, 1, MAX_CODES)
        if earlier := await self._all_of(user):
            self._objects.session.require(Right.DELETE)
        codes, batch = [], secrets.token_hex(8)
        for letter in _ALPHABET[:count]:
            code = letter + "".join(secrets.choice(_ALPHABET) for _ in range(_SECRET_LENGTH))
            mask = letter + LETTER_OR_DIGIT * _SECRET_LENGTH
            await self._enrol(f"{batch}-{letter}", user, code, mask, pin)
            codes.append("-".join(code[at : at + _GROUP] for at in range(0, len(code), _GROUP)))
        await self._delete(earlier)
        return codes

    async def bring(self, user: str, codes: Sequence[str], pin: str | None) -> int:
        """Ids go by place in the list, so a second run revives no code, and no id betrays one."""
        batch = self._objects.id_of("recovery", _input.text("user", user)).hex()
        by_id = {f"{batch}-{place:02}": code for place, code in enumerate(checked_codes(codes))}
        known = {entry.id for entry in await self.of(user) if entry.id.startswith(batch)}
        # The last comes first, and so tells a list that broke off from one of another length.
        if known and max(known) != max(by_id):
            return 0
        missing = sorted(by_id.keys() - known, reverse=True)
        for id in missing:
            mask = (DIGIT if by_id[id].isdigit() else LETTER_OR_DIGIT) * len(by_id[id])
            await self._enrol(id, user, by_id[id], mask, pin)
        return len(missing)

    async def revoke(self, user: str) -> None:
        self._objects.session.require(Right.DELETE)
        await self._delete(await self._all_of(user))

    async def _all_of(self, user: str) -> list[Entry]:
        """A deletion that failed is finished too, or a rebuild could bring its code back."""
        return await self._objects.witness.owned_by(_input.text("user", user), "recovery")

    async def _enrol(self, id: str, user: str, code: str, mask: str, pin: str | None) -> None:
        if pin is not None:
            pin, mask = _input.text("a PIN", pin), PIN + mask
        await Tokens(self._objects).enrol(
            Label(kind="recovery", id=id, user=user, mask=mask),
            Creation(ObjectType.HOTP, _POLICY.encode()),
            _SEED,
            _LAST_COUNTER,
            as_guess(Parts(pin or "", code)).pin,
            issuer="",
        )

    async def _delete(self, entries: list[Entry]) -> None:
        """All are refused first, so that none stays good if the hive then fails."""
        for entry in entries:
            await self._objects.witness.bury(entry)
        for entry in entries:
            with suppress(NotFoundError):
                await self._objects.delete("recovery", entry.id)


def checked_codes(codes: Sequence[str]) -> list[str]:
    """Without their grouping, and each once."""
    if isinstance(codes, str) or not 1 <= len(codes) <= MAX_CODES:
        raise InvalidInputError(f"give a list of 1 to {MAX_CODES} recovery codes")
    for place, code in enumerate(codes, 1):
        if not isinstance(code, str) or not re.fullmatch("[0-9a-z]{8,64}", ungrouped(code)):
            raise InvalidInputError(
                f"recovery code {place} must have 8 to 64 ASCII letters and digits, "
                "apart from spaces and hyphens"
            )
    plain = list(dict.fromkeys(map(ungrouped, codes)))
    # A heading that came along with the list would be a code that anyone can guess.
    has_word_and_number = any(map(str.isalpha, plain)) and any(map(str.isdigit, plain))
    if has_word_and_number or len(set(map(len, plain))) > 1:
        raise InvalidInputError("the recovery codes are not all of one form: remove any other text")
    return plain
