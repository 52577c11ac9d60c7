import json
import re
from pathlib import Path

import pytest

from cardhive.cli.commands.audit.report import _MEANINGS
from cardhive.protocol.codes import Operation
from tests.gateway.caller import CODES, SECRET
from tests.support.commands import enrol_fob
from tests.support.processes import CHECKOUT


@pytest.fixture
def trail(cardhive, own_tenant):
    """The lines of a new tenant's trail, which is in the file `trail`."""
    own_tenant()
    enrol_fob(cardhive, "fob\x1b")
    cardhive("token", "verify", "fob\x1b", CODES[0])
    cardhive("token", "verify", "fob\x1b", "000000", status=1)
    cardhive("audit", "export", "trail", "--challenge=today")
    return Path("trail").read_text().splitlines(keepends=True)


async def test_the_manuals_examples(site):
    await site.start_afresh()
    async with site.client() as client:
        await client.enrol_token("alice", "hotp", secret=SECRET)
        await client.verify("alice", CODES[0])
    printed = site.follow("Exporting and verifying", page="audit", CHALLENGE="tiger")
    (both,) = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    assert (both["uses"]["verify"], printed.count("\nSOUND")) == (1, 2)
    assert "audit-archive" in site.follow("Archiving", page="audit")
    printed = site.follow("Summaries", page="audit")
    assert "through a summary that admin key 0 signed" in printed
    report = site.json("audit export t >&2; cardhive audit verify t")
    assert (report["uses"], report["unseen_at_most"]) == (both["uses"], both["unseen_at_most"])


def test_an_audit_takes_a_summary_only_if_it_is_asked_to(cardhive, trail):
    export = "audit", "export", "since", "--summary=summary"
    cardhive.json("audit", "summarise", "--unsigned")
    assert cardhive.json("witness", "rebuild")["summary"] == "context"
    assert "no signed summary" in cardhive(*export, status=2)
    assert cardhive.json("audit", "summarise")["summary"] is None
    assert "is not a summary" in cardhive(*export[:3], "--summary=trail", status=2)
    cardhive(*export)
    alone = cardhive.json("audit", "verify", "since")
    assert (alone["from_the_start"], alone["uses"]["verify"]) == (False, 0)
    report = cardhive.json("audit", "verify", "since", "--summary=summary")
    assert (report["from_the_start"], report["uses"]["verify"]) == (True, 2)

    cardhive("tenant", "recover", "--new-admin-key=new-key.json")
    assert "has been replaced" in cardhive(
        "audit", "verify", "since", "--summary=summary", status=1
    )


def test_the_manual_names_every_field_of_a_trail(trail):
    manual = (CHECKOUT / "docs/reference/formats.md").read_text()
    for name in set(re.findall(r'"(\w+)":', "".join(trail))):
        assert f"`{name}`" in manual


def test_the_report_names_objects_only_with_the_folder(cardhive, trail, monkeypatch):
    assert re.search(r"^token fob\\x1b +verify 2", cardhive("audit", "verify", "trail"), re.M)
    report = cardhive.json("audit", "verify", "trail", "--challenge=today")
    assert (report["sound"], report["uses"]["verify"], report["unseen_at_most"]) == (True, 2, 0)
    monkeypatch.delenv("CARDHIVE_TENANT")
    assert "--fingerprint" in cardhive("audit", "verify", "trail", status=2)
    alone = cardhive.json("audit", "verify", "trail", "--fingerprint", report["fingerprint"])
    assert (alone["uses"], "id" in alone["objects"][0]) == (report["uses"], False)


def test_an_altered_or_shortened_trail_is_not_sound(cardhive, trail):
    Path("altered").write_text("".join(trail).replace('"verify"', '"describe"'))
    report = cardhive.json("audit", "verify", "altered", status=1)
    assert report["uses"]["verify"] == 0 < 2 <= report["unseen_at_most"]
    assert "not those the card signed" in cardhive("audit", "verify", "altered", status=1)
    Path("cut").write_text(trail[0])
    assert cardhive.json("audit", "verify", "cut", status=1)["unseen_at_most"] is None
    assert "NOT SOUND: 4 silent cards" in cardhive("audit", "verify", "cut", status=1)


def test_the_wrong_trail_is_refused_and_an_unreadable_one_is_an_error(cardhive, trail, own_tenant):
    def cause(*arguments):
        return cardhive.json("audit", "verify", *arguments, status=1)["problems"][0]

    assert "another challenge" in cause("trail", "--challenge=tomorrow")
    assert "fingerprint" in cause("trail", "--fingerprint", "00" * 32)
    assert "line 1" in cause("own/tenant.json")
    assert "cannot read" in cardhive("audit", "verify", "missing", status=2)
    assert "replace" in cardhive("audit", "export", "trail", "--after=trail", status=2)
    own_tenant(name="other")
    assert "another tenant" in cause("trail")


def test_an_export_replaces_only_a_trail_or_an_empty_file(cardhive, trail):
    key = Path("own/keys/admin-key.json")
    before = key.read_bytes()
    for path in (key, "own/witness.db", "own"):
        assert "is not a trail" in cardhive("audit", "export", path, status=2)
    assert key.read_bytes() == before
    Path("empty").touch()
    for path in ("trail", "empty"):
        cardhive("audit", "export", path, "--challenge=tomorrow")
        cardhive("audit", "verify", path, "--challenge=tomorrow")


def test_every_operation_is_explained():
    assert _MEANINGS.keys() == {operation.name.lower() for operation in Operation}
