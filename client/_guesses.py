"""The witness's rules for guesses at a token. They hold whatever blob the card was shown."""

from dataclasses import replace

from cardhive.client._types import Verdict
from cardhive.client._witness import Entry
from cardhive.protocol.codes import Outcome
from cardhive.protocol.payloads import (
    BACKOFF_MODULUS,
    COUNTER_LIMIT,
    MAX_DELAY_SECONDS,
    Policy,
    backoff_seconds,
)

_LAST_STORABLE_TIME = 2**63 - 1

WRONG = Verdict(accepted=False, reason="wrong_code")
REPLAYED = Verdict(accepted=False, reason="replayed")
LOCKED = Verdict(accepted=False, reason="locked")

# A login by user takes back its own failure on the other tokens, and two slips just before it.
_MAX_STRAYS = 3
_STRAY_SECONDS = 120


def barrier(policy: Policy, failures: int, not_before: int, now: int) -> Verdict | None:
    """Why no guess is allowed now, by the same rules as on the card."""
    if policy.is_locked(failures):
        return LOCKED
    wait = (not_before - now) % BACKOFF_MODULUS
    if not_before and 0 < wait <= MAX_DELAY_SECONDS:
        return Verdict(accepted=False, reason="backoff", retry_after=wait)
    return None


def begin(entry: Entry, now: int) -> tuple[Entry, Verdict | None]:
    """Count the guess before it leaves: a controller can tell a wrong one, and drop the reply."""
    policy = Policy.decode(entry.terms)
    if (refusal := barrier(policy, entry.failures, entry.not_before, now)) is not None:
        return entry, refusal
    if entry.next_counter >= COUNTER_LIMIT:
        return entry, WRONG
    return _counted(entry, entry.failures, entry.unsettled + 1, now), None


def settle(
    entry: Entry, outcome: Outcome, value: int, now: int, *, code: bytes, forgive: bool
) -> tuple[Entry, Verdict]:
    """`value` is the accepted counter or the seconds to wait, and `code` the code's digest."""
    if outcome is Outcome.OK:
        if value < entry.next_counter:
            return entry, REPLAYED
        entry = replace(
            entry, next_counter=value + 1, used_code=code, used_at=min(now, _LAST_STORABLE_TIME)
        )
        if forgive:
            return cleared(entry), Verdict(accepted=True)
        return replace(entry, unsettled=_one_less(entry), not_before=0), Verdict(accepted=True)
    if outcome is Outcome.WRONG_CODE:
        return _counted(entry, entry.failures + 1, _one_less(entry), now), WRONG
    # The guess stays counted: the controller may have tried it on an older blob as well.
    if outcome is Outcome.BACKOFF:
        return entry, Verdict(accepted=False, reason="backoff", retry_after=value)
    return entry, LOCKED


def cleared(entry: Entry) -> Entry:
    return replace(entry, failures=0, strays=0, unsettled=0, not_before=0)


def with_stray(entry: Entry, now: int) -> Entry:
    return replace(entry, strays=min(recent_strays(entry, now) + 1, _MAX_STRAYS), strayed_at=now)


def recent_strays(entry: Entry, now: int) -> int:
    return entry.strays if 0 <= now - entry.strayed_at <= _STRAY_SECONDS else 0


def without_strays(entry: Entry, now: int) -> Entry:
    """All other failures stay, or a user's logins would give a thief of this token new guesses."""
    failures = max(entry.failures - recent_strays(entry, now), 0)
    return _counted(replace(entry, strays=0), failures, entry.unsettled, now)


def _one_less(entry: Entry) -> int:
    return max(entry.unsettled - 1, 0)


def _counted(entry: Entry, failures: int, unsettled: int, now: int) -> Entry:
    """Unsettled guesses bring the back-off nearer, but never the lock."""
    policy = Policy.decode(entry.terms)
    # A token with a lock and no back-off would else allow any number of unanswered guesses.
    backoff_after = policy.backoff_after or (policy.lock_after if unsettled else 0)
    delay = backoff_seconds(failures + unsettled, backoff_after)
    not_before = (now + delay) % BACKOFF_MODULUS if delay else 0
    return replace(entry, failures=failures, unsettled=unsettled, not_before=not_before)
