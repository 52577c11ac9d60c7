"""The hash-chained record of a hive's ceremonies, which anyone can verify offline."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from cardhive.protocol import crypto
from cardhive.protocol.card import CardKeys
from cardhive.protocol.codes import HostPurpose, Purpose
from cardhive.protocol.documents import load_object, validate
from cardhive.protocol.entries import (
    AdmissionEntry,
    AmendmentEntry,
    Ballot,
    Decision,
    Entry,
    ManifestEntry,
    Profile,
    ReceiptEntry,
    RetirementEntry,
    head_after,
)
from cardhive.protocol.errors import CardhiveError, IntegrityError, InvalidInputError
from cardhive.protocol.manifest import Manifest

MAX_TRANSCRIPT_BYTES = 16 * 1024 * 1024

_KINDS: dict[str, type[Entry]] = {
    "admission": AdmissionEntry,
    "receipt": ReceiptEntry,
    "retirement": RetirementEntry,
    "amendment": AmendmentEntry,
}


@dataclass(frozen=True)
class Member:
    """An admitted card. Without a receipt it may still hold the hive keys."""

    admission: AdmissionEntry
    """As last renewed."""
    has_receipt: bool = False
    retired: bool = False


class Transcript:
    """Holds only entries that it has verified."""

    def __init__(self, manifest: Manifest, custodians: Sequence[Profile]) -> None:
        if manifest.serial:
            raise InvalidInputError("the manifest is not the first of its hive")
        check_profiles(custodians, manifest.custodians)
        first = ManifestEntry(manifest=manifest.encoded, custodians=list(custodians))
        self.manifests = [manifest]
        self.amendments: list[AmendmentEntry] = []
        self.members: dict[bytes, Member] = {}
        self._founders = first.custodians
        self._heads = [head_after(first)]
        self._lines = [first.to_line()]

    @classmethod
    def decode(cls, data: bytes) -> Self:
        transcript = None
        for number, line in enumerate(data.splitlines(), start=1):
            if not line.strip():
                continue
            where = f"line {number} of the transcript"
            fields = load_object(line, where)
            if transcript is None:
                first = validate(ManifestEntry, fields, where)
                transcript = cls(Manifest.decode(first.manifest), first.custodians)
                continue
            entry = _entry(fields, where)
            try:
                transcript.append(entry)
            except CardhiveError as error:
                raise IntegrityError(f"{where}: {error}") from None
        if transcript is None:
            raise InvalidInputError("the transcript is empty")
        return transcript

    def encode(self) -> bytes:
        return b"".join(self._lines)

    def copy(self) -> Self:
        twin = copy.copy(self)
        vars(twin).update({name: copy.copy(value) for name, value in vars(self).items()})
        return twin

    @property
    def manifest(self) -> Manifest:
        """The one in force."""
        return self.manifests[-1]

    @property
    def head(self) -> bytes:
        return self._heads[-1]

    @property
    def active(self) -> list[bytes]:
        """The cards that are not retired."""
        return [card for card, member in self.members.items() if not member.retired]

    @property
    def custodians(self) -> list[Profile]:
        return self.custodians_of(self.manifest)

    def custodians_of(self, manifest: Manifest) -> list[Profile]:
        serial = manifest.serial
        return self.amendments[serial - 1].custodians if serial else self._founders

    def find_manifest(self, manifest_hash: bytes | None) -> Manifest | None:
        return next((it for it in self.manifests if it.hash == manifest_hash), None)

    def has(self, head: bytes) -> bool:
        return head in self._heads

    def extends(self, other: "Transcript") -> bool:
        return self.has(other.head)

    def keys_of(self, card: bytes) -> CardKeys:
        if card not in self.members:
            raise IntegrityError(f"card {card.hex()} is not of this hive")
        return self.members[card].admission.keys

    def require_active(self, card: bytes) -> Member:
        self.keys_of(card)
        if self.members[card].retired:
            raise IntegrityError(f"card {card.hex()} is retired")
        return self.members[card]

    def append(self, entry: Entry) -> None:
        ballots = self._examine(entry)
        if not isinstance(entry, ReceiptEntry):
            votes = [entry.approvals, *getattr(entry, "renewals", [])]
            if len(votes) != len(ballots):
                raise IntegrityError("the amendment does not renew each card in service once")
            for ballot, approvals in zip(ballots, votes, strict=True):
                ballot.require_quorum(approvals)
        self._record(entry)

    def ballots(self, decisions: Iterable[Decision]) -> list[list[Ballot]]:
        """What custodians must sign for each of these entries. All else in them is checked."""
        rehearsal, ballots = self.copy(), []
        for decision in decisions:
            ballots.append(rehearsal._examine(decision))
            rehearsal._record(decision)
        return ballots

    def _examine(self, entry: Entry) -> list[Ballot]:
        if entry.previous != self.head:
            raise IntegrityError("the entry does not follow the one before it")
        match entry:
            case AdmissionEntry():
                for key in (entry.signing_key, entry.agreement_key):
                    crypto.public_key(key)
                if entry.keys.id in self.members:
                    raise IntegrityError(f"card {entry.keys.id.hex()} was admitted before")
                return [Ballot(self.manifest, Purpose.ADMISSION, entry.subject)]
            case RetirementEntry():
                self.require_active(entry.card)
                return [Ballot(self.manifest, HostPurpose.RETIREMENT, entry.subject)]
            case AmendmentEntry():
                return self._examine_amendment(entry)
            case ReceiptEntry():
                self._examine_receipt(entry)
                return []

    def _examine_receipt(self, entry: ReceiptEntry) -> None:
        member = self.members.get(entry.card)
        if member is None or member.has_receipt or member.retired:
            raise IntegrityError("no admission awaits this receipt")
        receipt = self.manifest.statement(Purpose.RECEIPT, entry.subject)
        card_key, hive_key = member.admission.signing_key, self.manifest.signing_key
        crypto.verify(card_key, entry.card_signature, receipt, "the card's signature")
        crypto.verify(hive_key, entry.hive_signature, receipt, "the hive's signature")

    def _examine_amendment(self, entry: AmendmentEntry) -> list[Ballot]:
        manifest = Manifest.decode(entry.manifest)
        self.manifest.require_successor(manifest)
        check_profiles(entry.custodians, manifest.custodians)
        if (entry.draft is None) != (manifest.key_version == self.manifest.key_version):
            raise IntegrityError("new keys come with a card's draft, and nothing else does")
        if draft := entry.draft:
            key = self.require_active(draft.card).admission.signing_key
            word = manifest.statement(Purpose.DRAFT, manifest.hash + entry.previous + draft.welcome)
            crypto.verify(key, draft.signature, word, "the signature on the draft")
        renewed = (self._renewed(card, entry).subject for card in self.active)
        return [
            Ballot(self.manifest, Purpose.AMENDMENT, entry.subject),
            *(Ballot(manifest, Purpose.ADMISSION, subject) for subject in renewed),
        ]

    def _renewed(self, card: bytes, entry: AmendmentEntry) -> AdmissionEntry:
        return self.members[card].admission.model_copy(update={"previous": entry.previous})

    def _record(self, entry: Entry) -> None:
        members = self.members
        match entry:
            case AdmissionEntry():
                members[entry.keys.id] = Member(entry)
            case ReceiptEntry():
                members[entry.card] = replace(members[entry.card], has_receipt=True)
            case RetirementEntry():
                members[entry.card] = replace(members[entry.card], retired=True)
            case AmendmentEntry():
                for card, approvals in zip(self.active, entry.renewals, strict=False):
                    renewed = self._renewed(card, entry).model_copy(update={"approvals": approvals})
                    members[card] = replace(members[card], admission=renewed)
                self.manifests.append(Manifest.decode(entry.manifest))
                self.amendments.append(entry)
        self._heads.append(head_after(entry))
        self._lines.append(entry.to_line())


def check_profiles(profiles: Sequence[Profile], keys: Sequence[bytes]) -> None:
    if [profile.signing_key for profile in profiles] != list(keys):
        raise IntegrityError("the custodians' profiles are not those of the manifest")
    if len({profile.name.casefold() for profile in profiles}) < len(profiles):
        raise IntegrityError("two custodians have the same name")
    for profile in profiles:
        profile.verify()


def _entry(fields: dict[str, Any], where: str) -> Entry:
    kind = _KINDS.get(str(fields.get("type")))
    if kind is None:
        raise InvalidInputError(f"{where} is of an unknown type, or from a newer release")
    return validate(kind, fields, where)
