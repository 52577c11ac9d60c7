"""HOTP and TOTP tokens."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

from cardhive.client import _guesses, _input
from cardhive.client._names import Label
from cardhive.client._objects import Objects, clock, with_copy
from cardhive.client._otpauth import otpauth_uri
from cardhive.client._types import Enrolment, Page, Token, TokenHash, Verdict
from cardhive.client._witness import Entry
from cardhive.protocol import payloads
from cardhive.protocol.codes import Flag, HostPurpose, Operation, Outcome, Right, Size
from cardhive.protocol.errors import InvalidInputError
from cardhive.protocol.messages import MAX_PAGE
from cardhive.protocol.payloads import COUNTER_LIMIT, Creation, Policy

_VERDICTS = (Outcome.OK, Outcome.WRONG_CODE, Outcome.BACKOFF, Outcome.LOCKED)
_EXPIRED = Verdict(accepted=False, reason="expired")
_DISABLED = Verdict(accepted=False, reason="disabled")
_MALFORMED = Verdict(accepted=False, reason="malformed_code")


def token_of(entry: Entry) -> Token:
    policy = Policy.decode(entry.terms)
    return Token(
        id=entry.id,
        type="totp" if entry.period else "hotp",
        algorithm=cast(TokenHash, policy.hash.name.lower()),
        digits=policy.digits,
        period=entry.period,
        window=policy.window,
        backoff_after=policy.backoff_after,
        lock_after=policy.lock_after,
        user=entry.user,
        prefix=entry.prefix,
        has_pin=Flag.PIN in Flag(entry.flags),
        counter=entry.next_counter,
        failures=entry.failures,
        locked=policy.is_locked(entry.failures),
        disabled=entry.disabled,
        metered=entry.metered,
        expires_at=entry.expiry or None,
    )


class Tokens:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._witness = objects.witness

    async def enrol(
        self,
        label: Label,
        creation: Creation,
        secret: bytes | None,
        counter: int,
        pin: str | None,
        issuer: str,
        drift: int = 0,
    ) -> Enrolment:
        self._objects.session.require(Right.ENROL)
        pin_digest = b""
        if pin:
            creation = replace(creation, flags=creation.flags | Flag.PIN)
            pin_digest = payloads.pin_digest(self._objects.id_of(label.kind, label.id), pin)
        if secret is not None and label.kind == "token":
            check = self._objects.names.secret_check(secret)
            label = label.model_copy(update={"secret_check": check})
        hash_code = Policy.decode(creation.terms).hash
        entry, reply = await self._objects.create(
            Operation.CREATE_TOKEN,
            label,
            creation,
            payloads.token_details(hash_code, secret, counter=counter, drift=drift, pin=pin_digest),
            lambda entry, _seed: replace(entry, next_counter=counter),
        )
        token = token_of(entry)
        if secret is not None:
            return Enrolment(token=token, otpauth=None)
        seed = reply.exchange.open_secret(reply.delivery.reply, reply.result[Size.INSTANCE :])
        return Enrolment(token=token, otpauth=otpauth_uri(token, seed, issuer))

    async def verify(self, name: str, code: str, pin: str | None, at: int | None) -> Verdict:
        verdict = await self._verify(name, code, pin, at)
        self._objects.verdicts[verdict.reason] += 1
        return verdict

    async def _verify(self, name: str, code: str, pin: str | None, at: int | None) -> Verdict:
        self._objects.session.require(Right.VERIFY)
        pin = _input.text("a PIN", pin) if pin not in (None, "") else ""
        async with self._objects.hold("token", name) as entry:
            token = token_of(entry)
            digits = _input.digits_of(code, token.digits, token.prefix)
            if digits is None:
                return _MALFORMED
            return await self.check(entry, digits, pin, at)

    async def check(
        self, entry: Entry, digits: str, pin: str, at: int | None, *, stray: bool = False
    ) -> Verdict:
        """Call it in the token's turn. A `stray` guess may have been meant for another token."""
        # A double click is no guess, and must not lock its user out.
        if self.was_last_used(entry, digits):
            return _guesses.REPLAYED
        guess, pin_digest = payloads.encode_code(digits), b""
        if token_of(entry).has_pin:
            pin_digest = payloads.pin_digest(entry.object_id, pin)
        elif pin:
            guess = payloads.IMPOSSIBLE_CODE
        used = self._digest(entry, digits)
        return await self._guess(entry, Operation.VERIFY, guess, pin_digest, used, at, stray)

    def was_last_used(self, entry: Entry, digits: str) -> bool:
        return self._digest(entry, digits) == entry.used_code

    async def resync(self, name: str, codes: Sequence[str], at: int | None) -> Verdict:
        self._objects.session.require(Right.RESYNC)
        if isinstance(codes, str) or len(codes) != 2:
            raise InvalidInputError("a resync takes two codes")
        async with self._objects.hold("token", name) as entry:
            length = token_of(entry).digits
            first, second = (_input.digits_of(code, length, entry.prefix) for code in codes)
            if first is None or second is None:
                return _MALFORMED
            guess = payloads.encode_code(first) + payloads.encode_code(second)
            used = self._digest(entry, second)
            return await self._guess(entry, Operation.RESYNC, guess, b"", used, at)

    async def unlock(self, name: str) -> None:
        self._objects.session.require(Right.UNLOCK)
        async with self._objects.hold("token", name) as entry:
            await self.clear_card(entry, _guesses.cleared)

    async def clear_card(self, entry: Entry, rule: Callable[[Entry], Entry]) -> None:
        """Clear the blob's failures, in the token's turn. `rule` says which the witness keeps."""
        version = (await self._objects.describe(entry)).header.version
        reply = await self._objects.use(
            replace(entry, version=version),
            Operation.UNLOCK,
            clock(),
            version.to_bytes(Size.VERSION),
        )
        reply.require_ok()
        await self._witness.change(entry, lambda it: (rule(with_copy(it, reply)), None))

    async def page(
        self, user: str | None, search: str | None, after: str | None, limit: int
    ) -> Page[Token]:
        entries = await self._witness.page(
            "token",
            _input.text("after", after) if after else "",
            _input.number("limit", limit, 1, MAX_PAGE) + 1,
            None if user is None else _input.text("user", user),
            _input.text("search", search) if search else None,
        )
        following = entries[limit - 1].id if len(entries) > limit else None
        return Page(items=[token_of(entry) for entry in entries[:limit]], next=following)

    def _digest(self, entry: Entry, code: str) -> bytes:
        return self._objects.names.digest(HostPurpose.USED_CODE, entry.instance + code.encode())

    async def _guess(
        self,
        entry: Entry,
        operation: Operation,
        guess: bytes,
        pin: bytes,
        used: bytes,
        at: int | None,
        stray: bool = False,
    ) -> Verdict:
        now = clock() if at is None else _input.number("the time", at, 0, COUNTER_LIMIT - 1)
        if entry.disabled:
            return _DISABLED
        if entry.has_expired(max(now, clock())):
            return _EXPIRED
        in_doubt = entry.unsettled or self._objects.funds.ran_out(entry)
        if in_doubt and (refusal := await self._probe(entry, now)) is not None:
            return refusal
        entry, refusal = await self._witness.change(entry, lambda it: _guesses.begin(it, now))
        if refusal is not None:
            return refusal
        step = now // entry.period if entry.period else None
        payload = payloads.guess(guess, entry.next_counter, step, pin)
        reply = await self._objects.use(entry, operation, now, payload)
        if reply.outcome not in _VERDICTS:
            reply.require_ok()
        # A resync takes no PIN, so it must not give a token's thief fresh guesses at one.
        forgive = operation is Operation.VERIFY or not token_of(entry).has_pin
        value = int.from_bytes(reply.result)
        if reply.outcome is Outcome.OK:
            value = payloads.accepted_counter(reply.result, entry.next_counter, step)

        def settle(entry: Entry) -> tuple[Entry, Verdict]:
            entry = with_copy(entry, reply)
            if stray and reply.outcome is Outcome.WRONG_CODE:
                entry = _guesses.with_stray(entry, now)
            return _guesses.settle(entry, reply.outcome, value, now, code=used, forgive=forgive)

        _, verdict = await self._witness.change(entry, settle)
        return verdict

    async def _probe(self, entry: Entry, now: int) -> Verdict | None:
        """Ask without a guess first, so that an outage or an empty account counts only once."""
        policy = Policy.decode(entry.terms)
        refusal = _guesses.barrier(policy, entry.failures, entry.not_before, now)
        if refusal is not None:
            return refusal
        card = await self._objects.describe(entry, spends=entry.metered)
        return _guesses.barrier(policy, card.failures, card.not_before, now)
