"""The commands and the acceptance suite, as processes that reach cards through pcscd."""

import asyncio
import json
import re
import shlex
import signal
import sys

import pytest

from cardhive.controller.cards.links.farm import farm_links
from cardhive.controller.cards.links.pcsc.link import PcscLink
from cardhive.controller.cards.links.pcsc.readers import LIMIT_WARNING
from cardhive.provisioning.unattended import provision
from cardhive.simulator.farm import Farm
from tests.pcsc.daemon import FIRST_PORT, reader_name
from tests.pcsc.hive import Tap
from tests.pcsc.manager import ManagedCard
from tests.support.processes import CHECKOUT, Server, run

pytestmark = pytest.mark.pcsc


@pytest.fixture
async def links(pcscd, tmp_path):
    async with Farm(tmp_path / "farm", 2) as farm:
        yield [Tap(link) for link in farm_links(farm.endpoint_file)]


async def test_the_farm_gives_its_cards_to_pcscd_and_the_controller_takes_them(
    pcscd, cardhive, tmp_path
):
    command = f"cardhive farm --data {tmp_path}/farm --cards 3 --vpcd {FIRST_PORT} --t0"
    with Server(f"{shlex.join(pcscd.enter(tmp_path))} {command}", tmp_path, "farm") as farm:
        await pcscd.start(config=re.search(r"--config +(.+)", farm.banner)[1])
        await pcscd.shows(range(3), present=True)
        cards = json.loads((await cardhive("card", "list", "--json")).stdout)["cards"]
        assert [(it["state"], it.get("protocol")) for it in cards] == [
            *[("member", "T=0")] * 3,
            ("empty", None),
        ]
        command = "cardhive serve --data c --port 0 --transcript farm/transcript.jsonl"
        with Server(f"{command} --reader 'cardhive 0 *'", tmp_path, "serve") as controller:
            assert "2 of 3 ready, and 1 not in this controller's readers" in controller.banner
            assert "another program is using the card" in (await cardhive("card", "list")).stderr
            assert controller.stop(signal.SIGTERM) == 0
        assert farm.stop(signal.SIGTERM) == 0
    await pcscd.shows(range(3), present=False)


async def test_list_tells_cards_apart_and_warns_of_hidden_readers(pcscd, cardhive, links, tmp_path):
    await pcscd.start(18)
    await pcscd.insert({0: links[0], 1: links[1], 2: ManagedCard([])})
    hive = await provision(tmp_path / "hive", [PcscLink(reader_name(0))], bytes(32))
    listed = await cardhive("card", "list", "--json")
    cards = json.loads(listed.stdout)["cards"]
    assert [it["state"] for it in cards] == ["member", "blank", "no applet", *["empty"] * 13]
    assert cards[0]["fingerprint"] == hive.manifest.fingerprint.hex()
    assert LIMIT_WARNING in listed.stderr
    missing = await cardhive("card", "list", "--reader", "nowhere", status=2)
    assert "no reader is named 'nowhere'" in missing.stderr


async def test_probe_names_what_a_card_fails(pcscd, cardhive, links, tmp_path):
    async def without_sha512(apdu):
        return b"\x6f\x00" if apdu[1:3] == b"\x14\x03" else await usual(apdu)

    usual, links[1].transmit = links[1].transmit, without_sha512
    await pcscd.start(2)
    await pcscd.insert(dict(enumerate(links)), t0=[0])
    probed = await cardhive("card", "probe", "--reader", "card*", "--json", status=1)
    good, bad = json.loads(probed.stdout)["cards"]
    assert (good["fit"], bad["fit"]) == (True, False)
    assert [it["work"] for it in bad["timings"] if it["measured_ms"] is None] == ["SHA-512"]
    assert all(it["modelled_ms"] > 0 for it in good["timings"])
    assert good["memory"]["ram_at_install"] > good["memory"]["ram_free"]
    assert (good["link"]["protocols"], good["link"]["ta1"]) == ([0], None)
    assert "no TA1" in good["warnings"][0]
    assert good["writes"]["suggests"] and "writes" not in bad
    shown = await cardhive("card", "probe", "--reader", "card*01", "--profile=instant", status=1)
    assert re.search(r"^SHA-512 +FAILED", shown.stdout, re.MULTILINE)
    (tmp_path / "notes").write_text("mine")
    for name, cause in [("notes", "did not make it"), ("report.json", "takes one card")]:
        refused = await cardhive("card", "probe", "--reader=card*", "--save", name, status=2)
        assert cause in refused.stderr


async def accept(*options, **more):
    suite = ["-m", "pytest", "-p", "no:cacheprovider", "tests/acceptance", *options]
    done = await asyncio.to_thread(run, sys.executable, *suite, cwd=CHECKOUT, **more)
    return done.stdout + done.stderr


async def test_the_acceptance_suite_asks_and_passes_on_t0(pcscd, links):
    await pcscd.start(1)
    await pcscd.insert({0: links[0]}, t0=[0])
    reader = ["--reader", reader_name(0)]
    assert "NO FURTHER USE" in await accept(*reader, stdin="\n", status=4)
    assert "9 passed" in await accept(*reader, "--yes")
    assert "belongs to a hive" in await accept(*reader, "--yes", status=4)
