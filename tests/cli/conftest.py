import io
import os
import sys

import pytest

from cardhive.cli.main import main
from tests.cli.processes import Dev


@pytest.fixture(scope="package")
def dev(tmp_path_factory):
    """Shared, so each test uses ids of its own. The folder's name needs quoting in a shell."""
    folder = tmp_path_factory.mktemp("dev") / "Zoë's hive"
    folder.mkdir()
    with Dev(folder) as dev:
        yield dev


@pytest.fixture
def cardhive(dev, monkeypatch, capsys, tmp_path):
    """The command's entry point, called in `tmp_path` without the second that a process takes."""
    for name in [name for name in os.environ if name.startswith("CARDHIVE_")]:
        if name != "CARDHIVE_FAIL_ON_SKIP":
            monkeypatch.delenv(name)
    monkeypatch.setenv("CARDHIVE_TENANT", dev.facts["tenant"])
    monkeypatch.chdir(tmp_path)

    def call(*arguments, stdin="", status=0):
        monkeypatch.setattr(sys, "argv", ["cardhive", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == status, printed
        return printed.err if status > 1 else printed.out

    return call
