"""An audit's findings, in words for someone who does not know how the cards work."""

from collections.abc import Mapping

from cardhive.cli import output
from cardhive.cli.output import counted
from cardhive.client._audit import Fork, ObjectUses, Report

_MEANINGS = {
    "verify": "codes checked, right or wrong",
    "resync": "tokens searched for by two codes",
    "sign": "signatures made",
    "unlock": "tokens unlocked",
    "create_token": "tokens enrolled",
    "generate_key": "keys made",
    "delete": "tokens and keys deleted",
    "restore": "tokens and keys handed back to the controller",
    "describe": "settings read",
    "public_key": "public keys read",
    "import_key": "keys imported",
    "decrypt": "ciphertexts decrypted, well formed or not",
    "derive": "shared secrets derived by ECDH",
    "evaluate": "blind evaluations, as for data keys",
    "rescale": "updatable keys rotated",
    "mac": "MACs computed",
    "wrap": "keys wrapped under an AES key",
    "unwrap": "wrapped keys opened, or found damaged",
    "modexp": "numbers raised to a secret exponent",
    "prepare_modexp": "exponents sealed for use, and not stored",
    "random": "requests for random bytes",
    "attest": "keys attested",
}


def describe(report: Report) -> None:
    output.fields(
        {
            "Tenant": report.tenant,
            "Hive": report.fingerprint,
            "From": "the hive's start" if report.from_the_start else "the end of an earlier trail",
            "Until": f"{output.date(report.exported_at)}, by the exporter's clock",
            "Challenge": report.challenge,
        }
    )
    _uses(report)
    _faults(report)
    output.say()
    _coverage(report)
    if report.sound:
        output.say("SOUND: every card answered, and nothing was forged or forked.", "bold green")
    else:
        output.say(f"NOT SOUND: {', '.join(_objections(report))}.", "bold red")


def _uses(report: Report) -> None:
    _heading("What the cards did for this tenant")
    rows = [
        (name, f"{done:,}", f"{report.refused[name]:,}", _MEANINGS.get(name, ""))
        for name, done in report.uses.items()
        if done or report.refused[name]
    ]
    if not rows:
        output.say("The trail shows nothing.")
        return
    output.table(["operation", "done", "declined", "meaning"], rows)
    if report.contexts:
        _heading("By context, newest first (`cardhive context list` has their names)")
        contexts = [(it.generation, it.context, _listed(it.uses)) for it in report.contexts]
        output.table(["generation", "context", "operations"], contexts)
    if report.objects:
        _heading(f"By object, the busiest {len(report.objects):,} of {report.object_count:,}")
        output.table(
            ["object", "operations"], [(_name(it), _listed(it.uses)) for it in report.objects]
        )


def _faults(report: Report) -> None:
    if report.fork_count:
        _heading("Forks: the cards were shown an old copy of a token")
        output.say("A restored backup does that, and so does a controller that replays requests.")
        for fork in report.forks:
            output.say(f"  {_name(fork)}: its version {fork.version} was used {fork.times} times")
        _rest(report.fork_count - len(report.forks))
    if report.problem_count:
        _heading("Damaged or forged parts, which prove nothing")
        for problem in report.problems:
            output.say(f"  {problem}")
        _rest(report.problem_count - len(report.problems))
    if retired := [card.id for card in report.cards if card.retired]:
        _heading("Retired cards, which are accounted for only up to their last checkpoint")
        for card in retired:
            output.say(f"  {card}")
    if report.silent_cards:
        _heading("Silent cards, which did not answer the challenge")
        for card in report.silent_cards:
            output.say(f"  {card}")


def _coverage(report: Report) -> None:
    if report.unseen_at_most is None:
        output.say("There is no limit to what the silent cards may have done besides.", "yellow")
    elif report.unseen_at_most:
        gaps = counted(sum(card.gaps for card in report.cards), "gap")
        unseen = counted(report.unseen_at_most, "more operation")
        output.say(f"The trail has {gaps}, which could hide at most {unseen}.", "yellow")
        output.say("A crash or a power cut leaves gaps, and so do records lost or withheld.")
    else:
        output.say("The trail has no gap: the cards did nothing else for this tenant.")


def _objections(report: Report) -> list[str]:
    found = {
        "damaged or forged part": report.problem_count,
        "fork": report.fork_count,
        "silent card": len(report.silent_cards),
    }
    return [counted(number, noun) for noun, number in found.items() if number]


def _heading(text: str) -> None:
    output.say()
    output.say(f"{text}:", "bold")


def _rest(number: int) -> None:
    if number:
        output.say(f"  and {number:,} more")


def _name(subject: ObjectUses | Fork) -> str:
    return f"{subject.kind} {subject.id}" if subject.id else subject.object


def _listed(uses: Mapping[str, int]) -> list[str]:
    return [f"{name} {number:,}" for name, number in uses.items()]
