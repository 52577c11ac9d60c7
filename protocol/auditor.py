"""Checks audit trails line by line, and keeps nothing but one checkpoint's entries in memory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from cardhive.protocol.audit import EMPTY_CHAIN, Checkpoint, Entry, Link, pseudonym_of
from cardhive.protocol.documents import parse
from cardhive.protocol.errors import CardhiveError, IntegrityError, InvalidInputError
from cardhive.protocol.trail import CheckpointLine, Header, OtherLine, OwnLine, parse_body_line
from cardhive.protocol.transcript import Transcript

MAX_ENTRIES_PER_CHECKPOINT = 65_536
MAX_PROBLEMS_KEPT = 100


@dataclass
class Coverage:
    """How far a trail accounts for one card."""

    position: int = 0
    gaps: int = 0
    unseen: int = 0
    """Sequence numbers that may stand for uses by this tenant which the trail does not show."""
    answered: bool = False
    retired: bool = False

    @property
    def silent(self) -> bool:
        return not (self.answered or self.retired)

    def miss(self, count: int) -> None:
        self.gaps += count > 0
        self.unseen += count


@dataclass
class _Segment:
    where: str
    card: Coverage
    checkpoint: Checkpoint
    chain: bytes = EMPTY_CHAIN
    links: int = 0
    explained: int = 0
    own: list[Entry] = field(default_factory=list)


class Auditor:
    """Passes a tenant's entries to `confirm`, once a card's signature has been found to cover them.

    What does not verify is noted in `problems` and counted as a gap, and the rest is still read.
    """

    def __init__(self, fingerprint: bytes, confirm: Callable[[list[Entry]], None]) -> None:
        self.headers: list[Header] = []
        self.cards: dict[bytes, Coverage] = {}
        self.problems: list[str] = []
        self.problem_count = 0
        self.transcript: Transcript | None = None
        self._fingerprint = fingerprint
        self._confirm = confirm
        self._segment: _Segment | None = None
        self._seen_before: dict[bytes, int] = {}

    @property
    def unseen_at_most(self) -> int | None:
        """The most operations that the trails may leave out. A silent card leaves no bound."""
        cards = self.cards.values()
        return None if any(it.silent for it in cards) else sum(it.unseen for it in cards)

    def expect(self, transcript: Transcript) -> None:
        """Count on an answer from each of these cards. A trail alone could leave late ones out."""
        transcript.manifest.require_fingerprint(self._fingerprint)
        if self.transcript is None or transcript.extends(self.transcript):
            self.transcript = transcript
        elif not self.transcript.extends(transcript):
            raise IntegrityError("two transcripts of this hive contradict each other")
        for card, member in self.transcript.members.items():
            self.cards.setdefault(card, Coverage()).retired = member.retired

    def read(self, lines: Iterable[bytes], name: str) -> None:
        """Read one trail. Several must come oldest first."""
        filled = ((f"line {at} of {name}", it) for at, it in enumerate(lines, 1) if it.strip())
        if (first := next(filled, None)) is None:
            raise InvalidInputError(f"{name} is empty")
        header = parse(Header, first[1], first[0])
        self._begin(header)
        for where, text in filled:
            try:
                line = parse_body_line(text, where)
            except InvalidInputError as error:
                self._note(str(error))
                continue
            if isinstance(line, CheckpointLine):
                self._close()
                self._open(line, header, where)
            elif self._segment:
                self._add(self._segment, line, header.tenant)
            elif not self.problem_count and not any(self._seen_before.values()):
                self._note(f"{where} belongs to no checkpoint")
        self._close()

    def _begin(self, header: Header) -> None:
        self.expect(Transcript.decode(header.transcript))
        if not self.headers:
            for start in header.after:
                self.cards.get(start.card, Coverage()).position = start.sequence
        elif header.tenant != self.headers[0].tenant:
            raise InvalidInputError("the trails are of different tenants")
        elif header.exported_at < self.headers[-1].exported_at:
            raise InvalidInputError("give the trails in order, oldest first")
        self.headers.append(header)
        self._seen_before = {card: it.position for card, it in self.cards.items()}
        for coverage in self.cards.values():
            coverage.answered = False

    def _open(self, line: CheckpointLine, header: Header, where: str) -> None:
        assert self.transcript
        checkpoint = line.checkpoint
        try:
            checkpoint.verify(self._fingerprint, self.transcript.keys_of(line.card))
        except CardhiveError as error:
            self._note(f"{where}: {error}")
            return
        card = self.cards[line.card]
        card.answered |= checkpoint.challenge == header.challenge
        if checkpoint.start >= card.position:
            card.miss(checkpoint.start - card.position)
            card.position = checkpoint.end
            self._segment = _Segment(where, card, checkpoint)
        elif checkpoint.end > self._seen_before[line.card]:
            self._note(f"{where}: the checkpoint repeats numbers, or is out of order")
            card.miss(max(checkpoint.end - card.position, 0))
            card.position = max(checkpoint.end, card.position)

    def _add(self, segment: _Segment, line: OwnLine | OtherLine, tenant: bytes) -> None:
        segment.links += 1
        if segment.links > MAX_ENTRIES_PER_CHECKPOINT:
            return
        if isinstance(line, OwnLine):
            segment.own.append(line.entry(tenant))
            link = segment.own[-1].link
        else:
            link = Link(line.commitment, line.pseudonym, line.operations)
        # The tenant's own records, passed off as another's, explain nothing.
        if isinstance(line, OwnLine) or link.pseudonym != pseudonym_of(tenant):
            segment.explained += link.operations
        segment.chain = link.after(segment.chain)

    def _close(self) -> None:
        segment, self._segment = self._segment, None
        if segment is None:
            return
        checkpoint = segment.checkpoint
        if segment.chain == checkpoint.chain and segment.links <= MAX_ENTRIES_PER_CHECKPOINT:
            self._confirm(segment.own)
        else:
            segment.explained = 0
            if segment.links:
                self._note(
                    f"{segment.where}: the records that follow are not those the card signed"
                )
        segment.card.miss(checkpoint.end - checkpoint.start - segment.explained)

    def _note(self, problem: str) -> None:
        self.problem_count += 1
        if len(self.problems) < MAX_PROBLEMS_KEPT:
            self.problems.append(problem)
