"""What a tenant's audit trails prove. It needs nothing but the files and the hive's fingerprint."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cardhive.client._tally import Tally
from cardhive.client._tenant import TenantFolder
from cardhive.client._trail import read_trails
from cardhive.client._witness import Witness
from cardhive.protocol.auditor import Auditor
from cardhive.protocol.errors import UnavailableError
from cardhive.protocol.transcript import Transcript

MAX_LISTED = 10_000


@dataclass(kw_only=True)
class _Subject:
    object: str
    """The start of the object's id, in hex."""
    kind: str | None = None
    id: str | None = None


@dataclass(kw_only=True)
class ObjectUses(_Subject):
    uses: dict[str, int]


@dataclass(kw_only=True)
class Fork(_Subject):
    version: int
    times: int


@dataclass(frozen=True)
class ContextUses:
    generation: int
    context: int
    uses: dict[str, int]


@dataclass(frozen=True)
class CardCoverage:
    id: str
    answered: bool
    retired: bool
    gaps: int
    unseen: int


@dataclass(frozen=True, kw_only=True)
class Report:
    fingerprint: str
    tenant: str
    exported_at: int
    challenge: str
    from_the_start: bool
    uses: dict[str, int]
    refused: dict[str, int]
    unseen_at_most: int | None
    """None if a card is silent."""
    silent_cards: list[str]
    cards: list[CardCoverage]
    contexts: list[ContextUses]
    object_count: int
    objects: list[ObjectUses]
    fork_count: int
    forks: list[Fork]
    problem_count: int
    problems: list[str]

    @property
    def sound(self) -> bool:
        """Gaps alone are no fault: every power cut leaves one."""
        return not (self.problem_count or self.fork_count or self.silent_cards)


@contextmanager
def examined(
    paths: Sequence[Path], fingerprint: bytes, tenant: bytes | None, transcript: Transcript | None
) -> Iterator[tuple[Auditor, Tally]]:
    try:
        with closing(Tally()) as tally:
            auditor = Auditor(fingerprint, tally.add)
            if transcript:
                auditor.expect(transcript)
            read_trails(auditor, paths, tenant)
            tally.finish()
            yield auditor, tally
    except sqlite3.OperationalError as error:
        raise UnavailableError(f"cannot sum up the records in a temporary file: {error}") from None


def verify_trails(
    paths: Sequence[Path],
    fingerprint: bytes,
    *,
    tenant: bytes | None = None,
    transcript: Transcript | None = None,
    listed: int = 20,
) -> Report:
    """Oldest trail first. `listed` bounds the lists of contexts, objects and forks."""
    with examined(paths, fingerprint, tenant, transcript) as (auditor, tally):
        last = auditor.headers[-1]
        return Report(
            fingerprint=fingerprint.hex(),
            tenant=last.tenant.hex(),
            exported_at=last.exported_at,
            challenge=last.nonce,
            from_the_start=not any(it.sequence for it in auditor.headers[0].after),
            uses=tally.by_operation(refused=False),
            refused=tally.by_operation(refused=True),
            unseen_at_most=auditor.unseen_at_most,
            silent_cards=[card.hex() for card, it in auditor.cards.items() if it.silent],
            cards=[
                CardCoverage(card.hex(), it.answered, it.retired, it.gaps, it.unseen)
                for card, it in auditor.cards.items()
            ],
            contexts=[ContextUses(*it, uses) for it, uses in tally.by_context(listed).items()],
            object_count=tally.object_count(),
            objects=[
                ObjectUses(object=it.hex(), uses=uses)
                for it, uses in tally.by_object(listed).items()
            ],
            fork_count=tally.fork_count(),
            forks=[
                Fork(object=it.hex(), version=version, times=times)
                for it, version, times in tally.forks(listed)
            ],
            problem_count=auditor.problem_count,
            problems=auditor.problems,
        )


async def name_objects(report: Report, folder: TenantFolder) -> None:
    """Fill in the ids of the objects that the witness knows."""
    witness = await Witness.open(folder.witness_location())
    try:
        for subject in (*report.objects, *report.forks):
            if entry := await witness.starting_with(bytes.fromhex(subject.object)):
                subject.kind, subject.id = entry.kind, entry.id
    finally:
        await witness.close()
