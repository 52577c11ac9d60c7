"""Examining a controller's cards, and their audit."""

from collections import defaultdict

from cardhive.cli import output
from cardhive.cli.commands.doctor.findings import Chart
from cardhive.cli.commands.doctor.host import some
from cardhive.controller.cards.links.pcsc.readers import LIMIT_WARNING, PCSC_LITE_LIMIT
from cardhive.protocol.messages.overview import AuditStatus, Overview, RackCard


def check_cards(chart: Chart, overview: Overview) -> None:
    groups: dict[str, list[RackCard]] = defaultdict(list)
    for card in overview.cards:
        groups[card.status].append(card)
    members = sum(card.member for card in overview.cards)
    if ready := groups.pop("ready", []):
        chart.ok("cards", f"{len(ready)} of {members} ready")
    else:
        cure = (
            "Check that pcscd or the farm runs. `cardhive card list` shows what is in the readers."
        )
        chart.problem("cards", "none is ready", cure)
    for status, cards in groups.items():
        detail = f"{len(cards)} {status}: {some([*map(_named, cards)])}"
        chart.warning("cards", detail, cards[0].cure or "")
    if overview.virtual:
        cure = "Keep real secrets out of this hive."
        chart.warning("cards", "some are virtual, and their keys lie in files", cure)
    elif sum(card.reader is not None for card in overview.cards) == PCSC_LITE_LIMIT:
        chart.warning("readers", f"there are exactly {PCSC_LITE_LIMIT}", LIMIT_WARNING)


def check_audit(chart: Chart, audit: AuditStatus) -> None:
    if audit.unstored:
        detail = f"the database has not taken {output.counted(audit.unstored, 'checkpoint')}"
        chart.warning("audit", detail, "Mend the database before a restart, which loses them.")
    if audit.gaps:
        cure = "`cardhive audit verify` bounds what they hide. Drain a card before you pull it."
        newest = f", the newest found {output.date(audit.last_gap)}" if audit.last_gap else ""
        chart.warning("audit", f"the trail has {output.counted(audit.gaps, 'gap')}{newest}", cure)


def _named(card: RackCard) -> str:
    name = card.reader or (card.id or b"").hex()
    facts = [
        card.error and card.error.removeprefix(f"{name}: "),
        card.hold and card.hold.in_words,
        card.credits and f"{output.counted(card.credits, 'credit')} on it",
    ]
    return f"{name} ({said})" if (said := "; ".join(it for it in facts if it)) else name
