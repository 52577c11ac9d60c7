"""The hash-chained record of a hive's ceremony, which anyone can verify offline."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field

from cardhive.protocol import crypto
from cardhive.protocol.card import CardKeys
from cardhive.protocol.codes import HostPurpose, Purpose, Size
from cardhive.protocol.documents import Document, Hex, load_object, validate
from cardhive.protocol.errors import CardhiveError, IntegrityError, InvalidInputError
from cardhive.protocol.manifest import Manifest
from cardhive.protocol.reader import prefixed

MAX_TRANSCRIPT_BYTES = 16 * 1024 * 1024

_Signature = Annotated[Hex, Field(max_length=72)]


class ManifestEntry(Document):
    format: Literal["cardhive-transcript-1"] = "cardhive-transcript-1"
    type: Literal["manifest"] = "manifest"
    manifest: Hex


class Approval(Document):
    custodian: int = Field(ge=0, le=255)
    """The custodian's place in the manifest."""
    signature: _Signature


class AdmissionEntry(Document):
    type: Literal["admission"] = "admission"
    previous: Hex
    signing_key: Hex
    agreement_key: Hex
    cap_hash: Annotated[Hex, Field(min_length=Size.HASH, max_length=Size.HASH)]
    approvals: list[Approval]

    @property
    def keys(self) -> CardKeys:
        return CardKeys(self.signing_key, self.agreement_key)

    def encode(self) -> bytes:
        """The data of ADMIT."""
        approvals = (bytes([each.custodian]) + prefixed(each.signature) for each in self.approvals)
        return self.keys.encode() + self.cap_hash + b"".join(approvals)


class ReceiptEntry(Document):
    type: Literal["receipt"] = "receipt"
    previous: Hex
    card: Hex
    card_signature: _Signature
    hive_signature: _Signature

    def encode(self) -> bytes:
        return self.card + prefixed(self.card_signature) + prefixed(self.hive_signature)


Entry = AdmissionEntry | ReceiptEntry


@dataclass
class Member:
    """An admitted card. Without a receipt it may still hold the hive keys."""

    admission: AdmissionEntry
    has_receipt: bool = False


class Transcript:
    """Holds only entries that it has verified."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.members: dict[bytes, Member] = {}
        self.head = manifest.fingerprint
        self._lines = [ManifestEntry(manifest=manifest.encoded).to_line()]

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
                transcript = cls(Manifest.decode(first.manifest))
                continue
            entry: Entry = (
                validate(ReceiptEntry, fields, where)
                if fields.get("type") == "receipt"
                else validate(AdmissionEntry, fields, where)
            )
            try:
                transcript.append(entry)
            except CardhiveError as error:
                raise IntegrityError(f"{where}: {error}") from None
        if transcript is None:
            raise InvalidInputError("the transcript is empty")
        return transcript

    def encode(self) -> bytes:
        return b"".join(self._lines)

    def extends(self, other: "Transcript") -> bool:
        return self._lines[: len(other._lines)] == other._lines

    def keys_of(self, card: bytes) -> CardKeys:
        if card not in self.members:
            raise IntegrityError(f"card {card.hex()} is not of this hive")
        return self.members[card].admission.keys

    def append(self, entry: Entry) -> None:
        if entry.previous != self.head:
            raise IntegrityError("the entry does not follow the one before it")
        if isinstance(entry, AdmissionEntry):
            self._admit(entry)
        else:
            self._confirm(entry)
        content = self.head + prefixed(entry.type.encode()) + entry.encode()
        self.head = crypto.digest(HostPurpose.TRANSCRIPT, content)
        self._lines.append(entry.to_line())

    def _admit(self, entry: AdmissionEntry) -> None:
        manifest = self.manifest
        for key in (entry.signing_key, entry.agreement_key):
            crypto.public_key(key)
        if entry.keys.id in self.members:
            raise IntegrityError(f"card {entry.keys.id.hex()} was admitted before")
        places = [approval.custodian for approval in entry.approvals]
        if places != sorted(set(places) & set(range(len(manifest.custodians)))):
            raise IntegrityError("the approvals repeat a custodian, or name an unknown one")
        if len(places) < manifest.quorum:
            raise IntegrityError(f"{len(places)} custodians approve, and {manifest.quorum} must")
        admission = manifest.admission(entry.keys, entry.cap_hash)
        for approval in entry.approvals:
            key = manifest.custodians[approval.custodian]
            what = f"the signature of custodian {approval.custodian}"
            crypto.verify(key, approval.signature, admission, what)
        self.members[entry.keys.id] = Member(entry)

    def _confirm(self, entry: ReceiptEntry) -> None:
        member = self.members.get(entry.card)
        if member is None or member.has_receipt:
            raise IntegrityError("no admission awaits this receipt")
        receipt = self.manifest.statement(Purpose.RECEIPT, entry.card + entry.previous)
        card_key, hive_key = member.admission.signing_key, self.manifest.signing_key
        crypto.verify(card_key, entry.card_signature, receipt, "the card's signature")
        crypto.verify(hive_key, entry.hive_signature, receipt, "the hive's signature")
        member.has_receipt = True
