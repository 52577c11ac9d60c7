"""The operator's commands, against `cardhive dev`."""

import json
import os
import pty
import re
import ssl
import stat
import subprocess
import time
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import pytest

from cardhive.cli.operator import pick
from cardhive.protocol.errors import InvalidInputError
from tests.support.processes import BIN, TIMEOUT_S, code_blocks, environment, run

PASSWORD = "correct horse battery"


@pytest.fixture
def operator(cardhive, own_tenant):
    """`own_tenant` points the operator's settings at the hive."""
    return cardhive


def await_state(operator, card, state):
    deadline = time.monotonic() + 30
    while not any(
        (it["id"], it["state"]) == (card, state) for it in operator.json("card", "status")["cards"]
    ):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_card_is_held_tested_and_returned_under_ones_own_name(operator, tmp_path):
    operator("console", "add", "Ann", "--role=admin", stdin=PASSWORD)
    operator("console", "login", "ann", "--out=ann.token", stdin=PASSWORD)
    assert stat.S_IMODE((tmp_path / "ann.token").stat().st_mode) == 0o600
    as_ann = "--operator-token-file=ann.token"

    hold = operator.json("card", "drain", "farm:1", "--reason=new reader", as_ann)
    card = hold["card"]
    assert "a drain by ann (new reader)" in operator("card", "status")
    assert operator.json("card", "self-test", card[:8].upper()) == {"card": card, "passed": True}
    assert "takes the place of a drain by ann" in operator("card", "quarantine", card)
    await_state(operator, card, "quarantined")
    assert "1 quarantined" in operator("console", "status")
    operator("card", "return", card, as_ann)
    await_state(operator, card, "ready")
    page = operator.json("console", "log", "--limit=3")
    entries = page["entries"] + operator.json("console", "log", "--before", page["next"])["entries"]
    assert [(it["by"], it["action"]) for it in entries[:4]] == [
        ("ann", "card.return"),
        ("operator token", "card.quarantine"),
        ("operator token", "card.self-test"),
        ("ann", "card.drain"),
    ]

    operator("console", "role", "ann", "read-only")
    assert "read-only" in operator("card", "drain", card, as_ann, status=2)
    (tmp_path / "copy").write_text((tmp_path / "ann.token").read_text())
    operator("console", "logout", "ann.token")
    assert not (tmp_path / "ann.token").exists()
    assert "has ended" in operator("card", "status", "--operator-token-file=copy", status=2)
    operator("console", "remove", "ann")
    assert "ann" not in operator("console", "operators").split()


def test_a_tenant_applies_and_is_admitted_limited_and_suspended(operator, own_tenant):
    application = json.loads(own_tenant("--apply", "--json", name="applicant", status=1))
    assert own_tenant("--apply", name="applicant", status=1).strip() == application["record"]
    assert application["id"] in operator("tenant", "admit", "applicant", application["record"])
    again = ["tenant", "admit", "applicant", application["record"]]
    assert "already admitted as applicant" in operator(*again)
    assert own_tenant("--apply", name="applicant")["id"] == application["id"]

    operator("tenant", "limit", "Applicant ", "50")
    operator("tenant", "suspend", application["id"][:8], "--reason=unpaid")
    [listed] = [it for it in operator.json("tenant", "list")["tenants"] if it["suspended"]]
    assert (listed["id"], listed["limit_per_second"]) == (application["id"], 50)
    assert "suspended this tenant" in operator("token", "enrol", "early", status=2)
    operator("tenant", "resume", "applicant")
    assert "no limit" in operator("tenant", "limit", "applicant", "none")
    operator("token", "enrol", "late")
    assert "Nothing changed" in operator("tenant", "resume", "applicant")
    assert operator.json("tenant", "rename", "applicant", "Zoë & co", "--reason=sold")["changed"]
    assert "already admitted as Zoë & co" in operator(*again, status=2)
    operator("tenant", "remove", application["id"], "--reason=left")
    found = operator.json("console", "log", "--search=ZOË &", "--by=operator token")["entries"]
    assert [it["detail"] for it in found] == ["left", "was applicant, sold"]


def test_names_that_an_older_release_doubled_are_told_apart_by_their_spelling():
    known = [("01", "Acme"), ("02", "acme")]
    assert [pick("tenant", name, known) for _, name in known] == ["01", "02"]
    with pytest.raises(InvalidInputError, match="2 tenants fit"):
        pick("tenant", "ACME", known)


def test_the_reasons_for_changes_to_an_account_are_logged(operator):
    assert not operator.json("console", "invite", "amy", "--reason=joins")["resets"]
    assert operator.json("console", "role", "amy", "admin", "--reason=on call")["changed"]
    assert "Nothing changed: amy is admin" in operator("console", "role", "amy", "admin")
    operator("console", "remove", "amy", "--reason=left")
    found = operator.json("console", "log", "--search=amy", "--action=operator")["entries"]
    assert [it["detail"] for it in found] == ["left", "admin, on call", "joins", "read-only, joins"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["card", "drain", "farm:9"], "no such card"),
        (["card", "drain", ""], "no such card"),
        (["card", "drain", "farm:0", "--seconds=0"], "seconds"),
        (["card", "return", "farm:0"], "nobody holds"),
        (["tenant", "limit", "dev", "fast"], "whole number"),
        (["tenant", "limit", "dev", "0"], "per_second"),
        (["tenant", "admit", "x", "AAAA"], "record"),
        (["tenant", "rename", "dev", " "], "must not be blank"),
        (["console", "invite", "bob", "--reason=a\nb"], "reason"),
        (["console", "invite", "operator token"], "an operator's name"),
        (["console", "add", "bob"], "at least 12"),
        (["console", "login", "nobody", "--out=x"], "name or the password is wrong"),
        (["console", "log", "--limit=0"], "limit"),
    ],
)
def test_bad_input_is_named(operator, arguments, cause):
    assert cause in operator(*arguments, stdin="short", status=2)


def test_dev_prints_an_invitation_only_to_a_terminal(dev, tmp_path):
    assert "#invitation" not in dev.banner
    assert "cardhive console invite admin --role admin" in dev.banner
    terminal, device = pty.openpty()
    command, shown = [BIN / "cardhive", "dev", "--port=0", "--cards=1"], b""
    with subprocess.Popen(command, cwd=tmp_path, env=environment(), stdout=device) as process:
        os.close(device)
        try:
            while b"is ready" not in shown:
                shown += os.read(terminal, 4096)
            facts = json.loads((tmp_path / ".cardhive/dev.json").read_text())
            [token] = re.findall(rf"{facts['console']}#invitation=([\w-]+)", shown.decode())
            body = json.dumps({"invitation": token, "password": PASSWORD}).encode()
            request = Request(f"{facts['console']}api/accept", body, {"X-CSRF-Token": "none"})
            trusting = HTTPSHandler(context=ssl.create_default_context(cafile=facts["ca"]))
            with build_opener(ProxyHandler({}), trusting).open(request, timeout=TIMEOUT_S) as reply:
                assert json.load(reply)["role"] == "admin"
        finally:
            process.terminate()
    os.close(terminal)


def test_the_console_manuals_examples(dev):
    lines = "".join([". .cardhive/env\n", *code_blocks("docs/guides/console.md", "sh")])
    printed = run("sh", "-ec", lines, cwd=dev.folder, stdin="").stdout
    assert f"{dev.facts['console']}#invitation=" in printed
    assert "card.drain" in printed
