"""A proposal in plain words. They are made from what is signed, and from nothing else."""

from collections.abc import Iterator

from cardhive.protocol.entries import AdmissionEntry, AmendmentEntry, Profile, RetirementEntry
from cardhive.protocol.manifest import Manifest
from cardhive.protocol.transcript import Transcript
from cardhive.provisioning.custodian import key_id
from cardhive.provisioning.proposal import Proposal

_MEANING = {
    "admission": "An admitted card gets the hive's keys. Sign only if you saw that CAP installed "
    "on these very cards, and saw them locked with random keys.",
    "retirement": "A retired card gets no more work and no new keys, and audits no longer wait "
    "for it. It keeps the keys that it has until they are rotated.",
    "amendment": "You also admit the cards in service again, under the new manifest.",
}


def describe(proposal: Proposal) -> Iterator[str]:
    hive = proposal.before
    yield f"Proposal {proposal.id[:8].hex()} for the hive {hive.manifest.fingerprint.hex()}"
    yield (
        f"Now {len(hive.active)} cards are in service and {len(hive.members) - len(hive.active)} "
        f"retired, and {_quorum(hive.manifest, hive.custodians)}."
    )
    # Asking for the ballots checks each decision before it is put into words.
    for decision, _ in zip(proposal.decisions, proposal.ballots, strict=True):
        match decision:
            case AdmissionEntry():
                card, cap = decision.keys.id.hex(), decision.cap_hash.hex()
                yield f"  Admit card {card}, which runs the CAP {cap}."
            case RetirementEntry():
                yield f"  Retire card {decision.card.hex()}."
            case AmendmentEntry():
                yield from (f"  {line}" for line in _changes(hive, decision))
    yield from (_MEANING[kind] for kind in dict.fromkeys(it.type for it in proposal.decisions))


def _changes(hive: Transcript, entry: AmendmentEntry) -> Iterator[str]:
    old, new = hive.manifest, Manifest.decode(entry.manifest)
    for verb, these, those in (
        ("Remove", hive.custodians, entry.custodians),
        ("Add", entry.custodians, hive.custodians),
    ):
        for profile in these:
            if profile not in those:
                yield f"{verb} the custodian {profile.name}, whose key is {key_id(profile)}."
    if (old.quorum, hive.custodians) != (new.quorum, entry.custodians):
        yield f"From then on, {_quorum(new, entry.custodians)}."
    if entry.draft:
        yield (
            f"Rotate the hive's keys to version {new.key_version}, "
            f"which card {entry.draft.card.hex()} drew. Retired cards do not get them."
        )
    if new.oldest != old.oldest:
        yield (
            f"Stop accepting version {old.oldest} of the hive's keys. Tokens, keys and contexts "
            "that are not yet resealed, and older backups of the database, become useless."
        )
    for card in hive.active:
        yield f"Keep card {card.hex()} in service."


def _quorum(manifest: Manifest, custodians: list[Profile]) -> str:
    return f"any {manifest.quorum} of {', '.join(it.name for it in custodians)} can decide"
