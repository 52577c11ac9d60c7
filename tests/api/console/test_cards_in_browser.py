"""What the console says of cards is what is so."""

import asyncio
import json
import re

import pytest
from playwright.async_api import expect

from cardhive.controller.cards import worker
from cardhive.controller.lifecycle import holds
from cardhive.host.files import write_private
from cardhive.protocol.codes import Instruction
from tests.cli.load import Load
from tests.support.browser import open_page, sign_in
from tests.support.card_views import (
    act,
    audit_verdict,
    expect_headline,
    name_of,
    open_card,
    prepare,
    record_notices,
    sign_in_as_admin,
    tile,
)
from tests.support.console import PASSWORD
from tests.support.office import card_ids, holdings, insert, open_office, pull, until
from tests.support.processes import Dev, run
from tests.support.stack import OPERATOR_TOKEN

pytestmark = pytest.mark.browser

PHONE = {"width": 360, "height": 640}


@pytest.fixture
async def is_told(page, new_operator):
    await sign_in(page, await new_operator("ann"))
    return await record_notices(page)


@pytest.fixture
async def funded(stack):
    """A tenant whose 9 credits are the only ones in the hive, and the place of their card."""
    for tenant in stack.controller.tenants.all():
        await stack.controller.tenants.remove(tenant.id)
    async with open_office(stack, metered=True) as office:
        await office.grant(9)
        [index] = holdings(stack, office.id)
        yield office, index


async def test_an_outage_is_in_view_everywhere_and_no_card_is_ready(page, stack, is_told):
    await page.set_viewport_size(PHONE)
    await stack.stop()
    try:
        await expect_headline(page, "The cards' state is unknown", "bad")
        await expect(page.locator(".tile .badge")).to_have_text(["unknown"] * 3)
        await expect(audit_verdict(page)).to_have_text("Unknown")
        await page.get_by_role("region", name="Hive").scroll_into_view_if_needed()
        await expect(page.get_by_role("alert")).to_be_in_viewport(ratio=0.9)
        drawer = await open_card(page, card_ids(stack)[0])
        await drawer.locator("footer").scroll_into_view_if_needed()
        await expect(drawer.get_by_role("alert")).to_be_in_viewport(ratio=0.9)
        await expect(page.locator("body")).not_to_contain_text(re.compile("ready|in service"))
    finally:
        await stack.start()
    await expect(drawer.locator("header .badge")).to_have_text("ready")
    await expect(page.get_by_role("alert")).to_have_count(0)


async def test_missing_members_count_alike_everywhere(page, stack, api, is_told, monkeypatch):
    def command(*arguments):
        options = "--controller", stack.url, "--ca", stack.certificate.ca, "--json"
        done = run("cardhive", *arguments, *options, stdin=OPERATOR_TOKEN)
        return json.loads(done.stdout)

    write_private(stack.database.with_name("operator.token"), OPERATOR_TOKEN.encode())
    try:
        with monkeypatch.context() as patch:
            patch.setattr(stack, "find_links", lambda links=stack.find_links: links()[:2])
            await stack.restart()
        await expect_headline(page, "2 of 3 cards in service", "warn")
        await expect(page.locator(".trouble")).to_contain_text("1 missing Put it into a reader")
        statuses = ["ready", "ready", "missing"]
        await expect(page.locator(".tile .badge")).to_have_text(statuses)
        for listed in await api("GET", "cards"), await asyncio.to_thread(command, "card", "status"):
            assert [card["status"] for card in listed["cards"]] == statuses
        chart = await asyncio.to_thread(command, "doctor", "--data", stack.database.parent)
        found = {it["detail"]: it.get("cure") for it in chart["findings"]}
        assert "2 of 3 ready" in found
        assert found[f"1 missing: {card_ids(stack)[2].hex()}"] == listed["cards"][2]["cure"]
    finally:
        await stack.restart()


@pytest.mark.parametrize("status", ["failing", "missing"])
async def test_an_absent_cards_credits_move_when_it_is_back(page, stack, is_told, funded, status):
    office, index = funded
    await pull(stack, index)
    try:
        if status == "missing":
            await stack.restart()
        await expect(tile(page, card_ids(stack)[index]).locator(".badge")).to_have_text(status)
        drawer = await open_card(page, card_ids(stack)[index])
        await act(drawer, "Drain")
        await is_told("9 credits are still on it, and will move when it is back.")
        await expect(drawer).to_contain_text("Held byann")
        await expect(drawer.locator("header .badge")).to_have_text(status)
        assert await office.credits() == 0
        await page.keyboard.press("Escape")
    finally:
        await stack.farm.insert(index)
    await expect(tile(page, card_ids(stack)[index]).locator(".badge")).to_have_text("drained")
    await until(lambda: holdings(stack, office.id))
    assert await office.credits() == 9


async def test_a_busy_card_is_leaving_until_it_can_be_pulled(
    page, rig, stack, client, is_told, monkeypatch
):
    busy, finished = asyncio.Future(), asyncio.Event()

    async def at_length(link, apdu):
        if not busy.done():
            busy.set_result(link.name)
            await finished.wait()
        return await link.transmit(apdu)

    monkeypatch.setattr(holds, "_WAIT_SECONDS", 0)
    monkeypatch.setattr(worker, "_TURN_SECONDS", 240)
    monkeypatch.setattr(rig, "execute", at_length)
    making = asyncio.create_task(client.generate_key("k"))
    try:
        reader = await busy
        card_id = next(it.id for it in stack.controller.pool.cards if it.reader == reader)
        drawer = await open_card(page, card_id)
        await act(drawer, "Drain")
        await is_told(f"Card {name_of(card_id)} is leaving. It is finishing its work.")
        await expect(drawer.locator("header .badge")).to_have_text("leaving")
        await expect(drawer).to_contain_text("Do not pull it yet.")
    finally:
        finished.set()
    assert (await making).id == "k"
    await expect(drawer.locator("header .badge")).to_have_text("drained")
    await expect(drawer).to_contain_text("can be pulled")


async def test_a_timed_quarantine_keeps_its_credits(page, rig, stack, is_told, funded):
    office, index = funded
    moves = rig.count(Instruction.GIVE_CREDITS)
    drawer = await open_card(page, card_ids(stack)[index])
    await act(drawer, "Quarantine", "", "10 minutes")
    await is_told("9 credits are still on it, and cannot be spent until it serves again.")
    await expect(drawer.locator("header .badge")).to_have_text("quarantined")
    assert await office.credits() == 0
    await act(drawer, "Return")
    await is_told("This ends a quarantine by ann.")
    await until(lambda: holdings(stack, office.id) == {index: 9})
    assert rig.count(Instruction.GIVE_CREDITS) == moves


async def test_two_admins_are_told_of_each_others_holds(browser, page, stack, is_told):
    card_id = card_ids(stack)[0]
    async with open_page(browser, stack.url) as other:
        await sign_in_as_admin(other, stack, "bob")
        bob_is_told = await record_notices(other)
        anns, bobs = await open_card(page, card_id), await open_card(other, card_id)
        late_drain = await prepare(bobs, "Drain", "", "10 minutes")
        await act(anns, "Quarantine", "it hums")
        await expect(anns).to_contain_text("Held byann")
        await late_drain.click()
        await bob_is_told("Nothing has changed, since a quarantine by ann (it hums) lasts longer.")

        await act(anns, "Return")
        await expect(bobs.locator("header .badge")).to_have_text("ready")
        await expect(anns.locator("header .badge")).to_have_text("ready")
        late_drain = await prepare(bobs, "Drain", "new reader")
        await act(anns, "Quarantine", "it hums")
        await expect(anns).to_contain_text("Held byann")
        await late_drain.click()
        await bob_is_told("This takes the place of a quarantine by ann (it hums).")
        await is_told(f"bob has drained card {name_of(card_id)} (new reader), in place of your")
        await expect(anns).to_contain_text("In place ofa quarantine by ann (it hums)")
    [entry] = (await stack.controller.log.page(None, 1)).entries
    assert entry.detail == "new reader, in place of a quarantine by ann (it hums)"


async def test_an_absent_cards_unsigned_commands_count(
    page, stack, api, office, is_told, monkeypatch
):
    audit = stack.controller.audit
    monkeypatch.setattr(audit, "_checkpoint_seconds", 3600)
    await office.export()
    await office.enrol("t")
    index = next(at for at, it in enumerate(card_ids(stack)) if audit.unsigned(it))
    await pull(stack, index)
    try:
        await office.export()
        unsigned = audit.unsigned(card_ids(stack)[index])
        assert (await api("GET", "overview"))["audit"]["unsigned"] == unsigned
        panel = page.get_by_role("region", name="Audit")
        await expect(panel).to_contain_text(f"not yet signed for{unsigned}Checkpoints")
        await expect(audit_verdict(page).last).to_have_text("1 silent card")
    finally:
        await insert(stack, index)


async def test_the_gaps_after_a_kill_are_those_that_an_audit_finds(browser, tmp_path):
    with Dev(tmp_path, "--cards 2") as dev:
        async with dev.calling() as gateway:
            await Load("dev").until_killed(gateway, dev)
        dev.start()
        async with dev.calling("controller", "operator_token") as controller:
            ann = {"name": "ann", "password": PASSWORD}
            added = await controller.call("POST", "/v1/operators", ann | {"role": "admin"})
            assert added.status == 201
        dev.cardhive("audit", "export", tmp_path / "trail")
        report = json.loads(dev.cardhive("audit", "verify", tmp_path / "trail", "--json").stdout)
        gaps = sum(card["gaps"] for card in report["cards"])
        assert gaps
        async with open_page(browser, dev.facts["controller"]) as page:
            await sign_in(page, ann)
            await expect(audit_verdict(page)).to_have_text(re.compile(f"^{gaps} gaps?$"))
            panel = page.get_by_role("region", name="Audit")
            await expect(panel).to_contain_text(re.compile(r"Newest gap found\d+ (s|min) ago"))
