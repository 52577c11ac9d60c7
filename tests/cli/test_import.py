from pathlib import Path

from tests.cli.processes import code_blocks, run
from tests.client.otp import code
from tests.importing import test_pskc
from tests.importing.files import HEX


def test_the_guides_example(dev, tmp_path):
    lines = "".join(code_blocks("docs/migration.md", "sh"))
    printed = run("sh", "-ec", lines, cwd=tmp_path, CARDHIVE_TENANT=dev.facts["tenant"]).stdout
    assert printed.index("Would import 1 token.") < printed.index("Imported 1 token.")
    assert printed.endswith("Accepted.\n")


def test_one_bad_line_stores_nothing_until_it_is_skipped(cardhive):
    Path("f").write_text(f"mixed-1,{HEX},hotp,8,3\nmixed-2,{HEX}x,hotp\nmixed-3,{HEX},ocra")
    refused = cardhive.json("token", "import", "f", status=1)
    assert (refused["imported"], refused["invalid"][0]["place"]) == ([], "line 2")
    assert "--skip-invalid" in cardhive.stderr
    assert HEX not in f"{refused}{cardhive.stderr}"
    rehearsed = cardhive.json("token", "import", "f", "--skip-invalid", "--dry-run")
    cardhive("token", "show", "mixed-1", status=2)

    done = cardhive.json("token", "import", "f", "--skip-invalid")
    assert done == rehearsed | {"dry_run": False}
    settings = {"type": "hotp", "algorithm": "sha1", "digits": 8, "counter": 3, "period": None}
    assert done["imported"] == [{"id": "mixed-1", "user": None, "place": "line 1"} | settings]
    assert "OCRA" in done["skipped"][1]["reason"]
    cardhive("token", "verify", "mixed-1", code(3, digits=8))
    again = cardhive.json("token", "import", "f", "--skip-invalid")
    assert (again["imported"], again["skipped"][0]["id"]) == ([], "mixed-1")


def test_a_key_and_a_passphrase_come_from_files_or_stdin(cardhive):
    Path("keyed").write_text(test_pskc.under_key(), "utf-8")
    Path("worded").write_text(test_pskc.under_passphrase(), "utf-8")
    Path("key").write_text(test_pskc.KEY.hex(" ") + "\r\n")
    cardhive("token", "import", "keyed", "--key-file=-", stdin="00" * 16, status=1)
    assert "key is wrong" in cardhive.stderr
    assert "Imported 2 tokens." in cardhive("token", "import", "keyed", "--key-file=key")
    second = cardhive("token", "import", "worded", "--passphrase-file=-", stdin="sésame\n")
    assert "Already in the hive: 2." in second


def test_bad_arguments_are_errors(cardhive):
    assert "cannot read" in cardhive("token", "import", "absent", status=2)
    assert "--encoding" in cardhive("token", "import", "f", "--encoding=rot13", status=2)
    assert "--key-file" in cardhive("token", "import", "f", "--key-file=-", stdin="zz", status=2)
