"""Creating a hive on one card, and admitting others to it.

Each step can be run again after an interruption: it looks at what the card and the transcript
already hold.
"""

from collections.abc import Callable, Sequence

from cardhive.protocol import crypto
from cardhive.protocol.card import Card, CardKeys
from cardhive.protocol.codes import Instruction
from cardhive.protocol.errors import ConflictError, InvalidInputError
from cardhive.protocol.manifest import Manifest, check_custodians
from cardhive.protocol.reader import Reader
from cardhive.protocol.transcript import AdmissionEntry, Approval, ReceiptEntry, Transcript


async def create_hive(card: Card, custodians: Sequence[bytes], quorum: int) -> Transcript:
    """The founding card makes the hive keys. It must then be admitted like any other."""
    keys = tuple(custodians)
    check_custodians(keys, quorum)
    if (await card.identify()).fingerprint is None:
        await card.command(Instruction.CREATE_HIVE, bytes([quorum, len(keys)]) + b"".join(keys))
    manifest = Manifest.decode(await card.command(Instruction.READ_MANIFEST))
    if (manifest.custodians, manifest.quorum) != (keys, quorum):
        raise ConflictError(f"the card in {card.link.name} belongs to another hive")
    return Transcript(manifest)


def approve(
    manifest: Manifest, custodian: crypto.PrivateKey, card: CardKeys, cap_hash: bytes
) -> Approval:
    """One custodian's word that the card with these keys runs the CAP with this hash."""
    point = crypto.point_of(custodian)
    if point not in manifest.custodians:
        raise InvalidInputError("this key is not a custodian's of this hive")
    signature = crypto.sign(custodian, manifest.admission(card, cap_hash))
    return Approval(custodian=manifest.custodians.index(point), signature=signature)


async def admit(
    transcript: Transcript,
    member: Card,
    newcomer: Card,
    cap_hash: bytes,
    approvals: Sequence[Approval],
    save: Callable[[Transcript], None],
) -> None:
    """The admission is saved before any key moves, so no card holds the keys off the record."""
    identity = await newcomer.identify()
    keys = identity.keys
    if identity.fingerprint not in (None, transcript.manifest.fingerprint):
        raise ConflictError(f"the card in {newcomer.link.name} belongs to another hive")
    if keys.id not in transcript.members:
        transcript.append(
            AdmissionEntry(
                previous=transcript.head,
                signing_key=keys.signing,
                agreement_key=keys.agreement,
                cap_hash=cap_hash,
                approvals=sorted(approvals, key=lambda approval: approval.custodian),
            )
        )
        save(transcript)
    admitted = transcript.members[keys.id]
    if identity.fingerprint is None:
        welcome = await member.command(Instruction.ADMIT, admitted.admission.encode())
        await newcomer.command(Instruction.OFFER_MANIFEST, transcript.manifest.encoded)
        await newcomer.command(Instruction.JOIN, welcome)
    if not admitted.has_receipt:
        signed = await newcomer.command(Instruction.SIGN_RECEIPT, transcript.head)
        receipt = Reader(signed, "the card's receipt")
        transcript.append(
            ReceiptEntry(
                previous=transcript.head,
                card=keys.id,
                card_signature=receipt.prefixed(),
                hive_signature=receipt.prefixed(),
            )
        )
        save(transcript)
