"""A card's one status, and the counts behind it."""

import itertools
import time
from typing import get_args

import pytest

from cardhive.api.console.status import explained
from cardhive.protocol.codes import Instruction, Status
from cardhive.protocol.errors import UnavailableError
from cardhive.protocol.messages.cards import CardState
from cardhive.protocol.messages.operators import Hold
from cardhive.protocol.messages.overview import CardStatus, RackCard
from tests.pcsc.daemon import until
from tests.support.office import card_ids, holdings, insert, open_office, pull
from tests.support.rig import TappedLink


def test_no_card_is_called_ready_or_drained_unless_it_is():
    holds = [
        Hold(card=b"1", state=state, by="ann", reason="", since=0, until=None)
        for state in ("drained", "quarantined")
    ]
    facts = {
        "state": [*get_args(CardState), "missing"],
        "member": [True, False],
        "error": [None, "it is gone"],
        "hold": [None, *holds],
        "credits": [None, 0, 5],
    }
    cards = [
        explained(RackCard(id=b"1", **dict(zip(facts, values, strict=True))))
        for values in itertools.product(*facts.values())
    ]
    assert {card.status for card in cards} == set(get_args(CardStatus))
    for card in cards:
        assert bool(card.cure) == (card.status != "ready")
        if card.status == "ready":
            assert (card.state, card.hold, card.error) == ("ready", None, None)
        if card.status == "drained":
            assert card.credits == 0 and (card.error or card.state != "ready")


async def test_the_last_card_is_draining_until_another_can_take_its_credits(stack, api):
    async def is_drained():
        return (await api("GET", "cards"))["cards"][index]["status"] == "drained"

    async with open_office(stack, metered=True) as office:
        await office.grant(9)
        [index] = holdings(stack, office.id)
        others = [it.hex() for it in card_ids(stack)]
        last = others.pop(index)
        for card in others:
            await api("POST", f"cards/{card}/quarantine")
        await until(lambda: len(stack.controller.pool.ready) == 1)
        await api("POST", f"cards/{last}/drain")
        await until(lambda: not stack.controller.pool.ready)
        card = (await api("GET", "cards"))["cards"][index]
        assert (card["state"], card["status"], card["credits"] >= 9) == (
            "drained",
            "draining",
            True,
        )
        await api("POST", f"cards/{others[0]}/return")
        await until(is_drained)
        assert await office.credits() == 9


async def test_the_count_of_gaps_is_an_auditors_and_outlasts_a_restart(rig, stack, office):
    async def agree():
        found = sum(card.gaps for card in office.read(await office.export()).cards)
        await until(lambda: stack.controller.audit.gaps.total == found)
        return found

    before, began = await agree(), int(time.time())
    await office.enrol("t")
    for _ in range(2):
        await office.guess(3)
        for index in range(3):
            await pull(stack, index)
            await insert(stack, index)
    assert await agree() > before
    assert stack.controller.audit.gaps.newest_found_at >= began
    rig.sql("UPDATE audit_coverage SET gap_found_at = 7")
    await until(lambda: stack.controller.audit.gaps.newest_found_at == 7)
    await office.guess(3)
    await agree()
    assert stack.controller.audit.gaps.newest_found_at == 7, "sound records are no new gap"
    await stack.controller.archiver.archive(2**36)
    await stack.stop()
    rig.sql("DELETE FROM audit_coverage")  # As after an upgrade.
    await stack.start()
    assert await agree() > before


@pytest.mark.parametrize("instruction", [Instruction.OPEN_PURSE, Instruction.STATE_PURSE])
async def test_a_cards_refusal_of_a_purse_is_503(stack, monkeypatch, instruction):
    async def refusing(link, apdu):
        if apdu[1] == instruction:
            return Status.WRONG_PURSE.to_bytes(2)
        return await transmit(link, apdu)

    transmit = TappedLink.transmit
    async with open_office(stack, metered=True) as office:
        with monkeypatch.context() as patch:
            patch.setattr(TappedLink, "transmit", refusing)
            with pytest.raises(UnavailableError, match=r"no purse was .*: the card refused"):
                await office.signed_grant(1)
        await office.grant(1)
        assert await office.credits() == 1
