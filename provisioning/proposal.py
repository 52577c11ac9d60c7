"""What custodians are asked to decide, their signatures on it, and the entries that result."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field

from cardhive.protocol import crypto
from cardhive.protocol.card import CardKeys
from cardhive.protocol.documents import Document, Hex
from cardhive.protocol.entries import (
    AdmissionEntry,
    AmendmentEntry,
    Approval,
    Ballot,
    Decision,
    Digest,
    Draft,
    Profile,
    RetirementEntry,
    Signature,
    head_after,
)
from cardhive.protocol.errors import ConflictError, IntegrityError, InvalidInputError
from cardhive.protocol.manifest import Manifest
from cardhive.protocol.transcript import MAX_TRANSCRIPT_BYTES, Transcript
from cardhive.provisioning.custodian import Custodian

_MAX_DECISIONS = 1024
_RECEIPT_BYTES = 512


class Consent(Document):
    """One custodian's signatures on a proposal."""

    format: Literal["cardhive-consent-1"] = "cardhive-consent-1"
    proposal: Digest
    signing_key: Hex
    signatures: list[Signature]
    """For each ballot in which this custodian has a vote."""


class Proposal(Document):
    """It holds the transcript, so that a custodian can check it on a machine with nothing else."""

    format: Literal["cardhive-proposal-1"] = "cardhive-proposal-1"
    transcript: Hex
    decisions: list[Annotated[Decision, Field(discriminator="type")]] = Field(
        min_length=1, max_length=_MAX_DECISIONS
    )

    @classmethod
    def to_admit(cls, transcript: Transcript, cards: Sequence[CardKeys], cap_hash: bytes) -> Self:
        decisions: list[Decision] = []
        for keys in cards:
            entry = AdmissionEntry(
                previous=_head(transcript, decisions),
                signing_key=keys.signing,
                agreement_key=keys.agreement,
                cap_hash=cap_hash,
            )
            decisions.append(entry)
        return cls._checked(transcript, decisions)

    @classmethod
    def to_retire(cls, transcript: Transcript, cards: Sequence[bytes]) -> Self:
        decisions: list[Decision] = []
        for card in cards:
            decisions.append(RetirementEntry(previous=_head(transcript, decisions), card=card))
        return cls._checked(transcript, decisions)

    @classmethod
    def to_amend(
        cls,
        transcript: Transcript,
        manifest: Manifest,
        *,
        custodians: Sequence[Profile] | None = None,
        draft: Draft | None = None,
    ) -> Self:
        entry = AmendmentEntry(
            previous=transcript.head,
            manifest=manifest.encoded,
            custodians=list(custodians or transcript.custodians),
            draft=draft,
        )
        return cls._checked(transcript, [entry])

    @classmethod
    def _checked(cls, transcript: Transcript, decisions: list[Decision]) -> Self:
        if len(decisions) > _MAX_DECISIONS:
            raise InvalidInputError(f"a proposal is about at most {_MAX_DECISIONS} cards")
        transcript.ballots(decisions)
        return cls(transcript=transcript.encode(), decisions=decisions)

    @cached_property
    def before(self) -> Transcript:
        return Transcript.decode(self.transcript)

    @cached_property
    def ballots(self) -> list[list[Ballot]]:
        if len(self.decisions) > 1 and any(it.type == "amendment" for it in self.decisions):
            raise InvalidInputError("an amendment must be proposed on its own")
        return self.before.ballots(self.decisions)

    @property
    def id(self) -> bytes:
        """The transcript's head if the proposal passes, which covers all that is decided."""
        return head_after(self.decisions[-1])

    def sign(self, custodian: Custodian) -> Consent:
        key = custodian.profile.signing_key
        if not (own := self._ballots_of(key)):
            raise InvalidInputError(f"{custodian.profile.name} is not a custodian of this hive")
        signatures = [crypto.sign(custodian.signing, ballot.statement) for ballot in own]
        return Consent(proposal=self.id, signing_key=key, signatures=signatures)

    def check(self, consent: Consent) -> None:
        if consent.proposal != self.id:
            raise InvalidInputError("it is the signature on another proposal")
        own = self._ballots_of(consent.signing_key)
        if not own or len(own) != len(consent.signatures):
            raise IntegrityError("it is not a custodian's signature on this proposal")
        for ballot, signature in zip(own, consent.signatures, strict=True):
            crypto.verify(consent.signing_key, signature, ballot.statement, "its signature")

    def enact(self, transcript: Transcript, consents: Sequence[Consent]) -> Transcript:
        """The transcript with these decisions in it. It may have them already."""
        after = self._passed(consents)
        if transcript.extends(after):
            return transcript
        if not after.extends(transcript):
            raise ConflictError("the transcript has gone on without this proposal: make a new one")
        if len(after.encode()) + _RECEIPT_BYTES * len(after.active) > MAX_TRANSCRIPT_BYTES:
            raise ConflictError(f"a transcript holds at most {MAX_TRANSCRIPT_BYTES} bytes")
        return after

    def _passed(self, consents: Sequence[Consent]) -> Transcript:
        votes: dict[Ballot, dict[int, bytes]] = {it: {} for each in self.ballots for it in each}
        for consent in consents:
            self.check(consent)
            own = self._ballots_of(consent.signing_key)
            for ballot, signature in zip(own, consent.signatures, strict=True):
                votes[ballot][ballot.manifest.custodians.index(consent.signing_key)] = signature
        after = self.before.copy()
        for decision, ballots in zip(self.decisions, self.ballots, strict=True):
            approvals, *renewals = (self._approvals(it, votes[it]) for it in ballots)
            update = {"approvals": approvals} | (
                {"renewals": renewals} if decision.type == "amendment" else {}
            )
            after.append(decision.model_copy(update=update))
        return after

    def _approvals(self, ballot: Ballot, votes: dict[int, bytes]) -> list[Approval]:
        if len(votes) < ballot.manifest.quorum:
            which = "" if ballot.manifest == self.before.manifest else " of the next manifest"
            raise IntegrityError(
                f"{ballot.manifest.quorum} different custodians{which} must sign, "
                f"and {len(votes)} did"
            )
        return [Approval(custodian=place, signature=votes[place]) for place in sorted(votes)]

    def _ballots_of(self, key: bytes) -> list[Ballot]:
        return [it for each in self.ballots for it in each if key in it.manifest.custodians]


def _head(transcript: Transcript, decisions: Sequence[Decision]) -> bytes:
    return head_after(decisions[-1]) if decisions else transcript.head
