"""docs/guides/ceremony.md from top to bottom, with its lines taken from the page."""

import json
import re
import shutil
import signal
import stat

import pytest

from cardhive.client import Client
from cardhive.client.admin.setup import create_tenant
from tests.gateway.caller import CODES, SECRET
from tests.support.ports import free_port
from tests.support.processes import CHECKOUT, Server, code_blocks, run

PAGE = "docs/guides/ceremony.md"
PASSPHRASE = "correct horse battery"


class Ceremonies:
    """A rehearsal: the ceremonies and the controller take turns with one farm's cards."""

    def __init__(self, folder):
        self.folder, self.port, self.at_hand = folder, free_port(), "rack"
        self.followed = {"Setting up"}
        (folder / "passphrase").write_text(PASSPHRASE)
        self.variables = {
            "CAP_HASH": "ab" * 32,
            "CARDHIVE_CONTROLLER": f"https://localhost:{self.port}",
            "CARDHIVE_CA": "controller/ca.pem",
            "CARDHIVE_OPERATOR_TOKEN_FILE": "controller/operator.token",
        }
        for command in ("CEREMONY_KEYGEN", "CEREMONY_SIGN", "BACKUP_CHECK", "BACKUP_RELEASE"):
            self.variables[f"CARDHIVE_{command}_PASSPHRASE_FILE"] = "passphrase"
            self.variables[f"CARDHIVE_{command}_YES"] = "1"

    def sh(self, lines, **options):
        (settings,) = code_blocks(PAGE, "sh", "Setting up")
        lines = lines.replace("--reader '*'", f"--farm {self.at_hand}")
        return run("sh", "-ec", settings + lines, cwd=self.folder, **self.variables | options)

    def blocks(self, heading):
        self.followed.add(heading)
        return code_blocks(PAGE, "sh", heading)

    def follow(self, heading, **options):
        return self.sh("".join(self.blocks(heading)), **options).stdout

    def refusal(self, lines, status=2, **options):
        before = (self.folder / "transcript.jsonl").read_bytes()
        done = self.sh(lines, status=status, **options)
        assert (self.folder / "transcript.jsonl").read_bytes() == before
        return done.stderr + done.stdout

    def hive(self):
        return json.loads(self.sh("cardhive ceremony verify transcript.jsonl --json").stdout)

    def farm(self, name, cards):
        return Server(f"cardhive farm --data {name} --cards {cards} --blank", self.folder, name)

    def controller(self, farm):
        options = f"--farm {farm} --transcript transcript.jsonl --port {self.port}"
        return Server(f"cardhive serve --data controller {options}", self.folder, "controller")

    def back_up(self, lines, controller):
        """Runs the lines that need the cards, and returns the rest."""
        update, create, *rest = lines.splitlines()
        assert controller.stop(signal.SIGTERM) == 0
        self.sh(f"{update}\n{create}")
        controller.start()
        return rest

    async def new_tenant(self):
        await create_tenant(
            self.folder / "acme",
            name="acme",
            controller=self.variables["CARDHIVE_CONTROLLER"],
            controller_ca=(self.folder / "controller/ca.pem").read_text(),
            fingerprint=bytes.fromhex(self.hive()["fingerprint"]),
            operator_token=(self.folder / "controller/operator.token").read_text().strip(),
            keys=self.folder / "keys",
        )


def found_a_hive(it):
    keys, create, admit, backup = it.blocks("The first ceremony")
    short = "cardhive ceremony keygen Ada x --key y --passphrase-file -"
    assert "12 characters" in it.sh(short, stdin="合言葉です\n", status=2).stderr
    it.sh(keys)
    assert stat.S_IMODE((it.folder / "ada.key").stat().st_mode) == 0o600
    assert "nothing has changed" in it.sh(create.strip() + " --dry-run").stdout
    assert not (it.folder / "transcript.jsonl").exists()
    it.sh(create)
    propose, sign, apply, _ = admit.splitlines()
    words = it.sh(f"{propose}\n{sign}").stdout
    assert len(set(re.findall(r"Admit card (\w+), which runs the CAP abab", words))) == 3
    assert "and 1 did" in it.refusal(apply.replace("first-ben", "first-ada"))
    assert "not admitted" not in it.refusal(f"{apply} --dry-run", status=0)
    wrong = "cardhive ceremony sign first.json x --key cy.key --passphrase-file -"
    assert "passphrase is wrong" in it.refusal(wrong, stdin="incorrect horse\n")
    assert "add --yes" in it.refusal(wrong, CARDHIVE_CEREMONY_SIGN_YES="0")
    assert it.sh(apply).stdout.count(" ready ") == 3
    it.refusal(apply, status=0)
    assert "Ada's key opens their share" in it.sh(backup).stdout


def refuse_a_transcript_without_its_retirement(it, card):
    *earlier, _, note = (it.folder / "transcript.jsonl").read_text().splitlines(keepends=True)
    assert '"erasure-note"' in note
    assert card in note
    (it.folder / "cut.jsonl").write_text("".join(earlier))
    rotate = "cardhive ceremony rotate cut.json --transcript cut.jsonl"
    assert "another transcript" in it.refusal(f"{rotate} --controller $CARDHIVE_CONTROLLER")
    it.sh("cardhive ceremony replace cut.json --transcript cut.jsonl --quorum 1")
    assert f"Retire card {card}" in it.refusal("sign cut cy")
    assert not (it.folder / "cut-cy.json").exists()
    it.sh("cardhive ceremony sign cut.json cut-cy.json --key cy.key --supersede")
    (it.folder / "cy.key.signed").unlink()


def rotate_the_keys(it, controller):
    start, end = it.blocks("Rotating the hive's keys")
    assert "Everything is resealed" in it.sh(start).stdout
    *lines, finish = it.back_up(end, controller)
    it.sh("\n".join(lines))
    # A controller that refuses to drop the former keys could not start on a file that does.
    assert "token" in it.refusal(f"{finish} --operator-token-file -", stdin="x" * 43 + "\n")
    it.sh(finish)


def replace_a_custodian(it, controller):
    change, finish = it.blocks("A custodian leaves, or loses their key")
    said = it.sh(change).stdout
    assert "Rotate the hive's keys to version 3" in said
    assert said.count("Still owed: Finish the rotation") == 2
    assert "rotated to version 3" in it.refusal("cardhive backup check backup-2.json", status=1)
    it.sh("\n".join(it.back_up(finish, controller)))
    assert "Still owed" not in it.sh("cardhive ceremony status").stdout
    assert not it.blocks("Giving up a signed proposal")


def restore_from_the_backup(it):
    admit, restore = it.blocks("All cards are destroyed")
    heirs = re.findall(r"^(\w{32}) +awaits keys", it.sh(admit).stdout, re.MULTILINE)
    *releases, restoring = restore.splitlines()
    it.sh("\n".join(releases), HEIR=heirs[1])
    share = json.loads((it.folder / "ben.share.json").read_text())
    share["parcel"] = share["parcel"][:-32] + "0" * 32
    (it.folder / "wrong.json").write_text(json.dumps(share))
    for other, cause in (
        ("", "takes the shares of 2 custodians, and there are 1"),
        ("ada.share.json", "two of the shares are Ada's"),
        ("wrong.json", "refuses the share of Ben"),
    ):
        assert cause in it.refusal(restoring.replace("ben.share.json", other))
    assert "rotated to version 3" in it.refusal("cardhive backup check backup-1.json", status=1)
    assert it.sh(restoring).stdout.count(" ready ") == len(heirs) == 2
    assert "shares were not tried" in it.refusal(restoring, status=0)


@pytest.fixture
def ceremonies(tmp_path):
    return Ceremonies(tmp_path)


async def test_a_hive_outlives_its_first_keys_a_custodian_and_every_card(ceremonies):
    it = ceremonies
    with it.farm("rack", 3):
        found_a_hive(it)
        with it.controller("rack") as controller:
            await it.new_tenant()
            async with Client(it.folder / "acme") as client:
                await client.enrol_token("fob", "hotp", secret=SECRET)
                assert await client.verify("fob", CODES[0])
                await client.generate_key("k")
                signature = await client.sign("k", bytes(32))
            it.follow("Adding cards")
            it.follow("A card is lost or broken", CARD=(lost := it.hive()["cards"][2]["id"]))
            refuse_a_transcript_without_its_retirement(it, lost)
            rotate_the_keys(it, controller)
            replace_a_custodian(it, controller)
            assert controller.stop(signal.SIGTERM) == 0
    shutil.rmtree(it.folder / "rack")

    it.at_hand = "new"
    with it.farm("new", 2):
        restore_from_the_backup(it)
        with it.controller("new"):
            async with Client(it.folder / "acme") as client:
                assert not await client.verify("fob", CODES[0])
                assert await client.verify("fob", CODES[1])
                assert await client.sign("k", bytes(32)) == signature

    hive = it.hive()
    assert (hive["key_version"], hive["rotating"]) == (3, False)
    assert hive["owed"] == []
    assert [custodian["name"] for custodian in hive["custodians"]] == ["Ada", "Ben", "Di"]
    assert [card["retired"] for card in hive["cards"]] == [False, False, True, False, False]
    assert it.followed == set(re.findall(r"^## (.+)$", (CHECKOUT / PAGE).read_text(), re.MULTILINE))
    assert not any(PASSPHRASE in log.read_text() for log in it.folder.glob("*.log"))
