import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from cardhive.host.files import exclusive, private_directory, read_file, write_private, write_public
from cardhive.protocol.errors import ConflictError, InvalidInputError


def mode(path: Path) -> int:
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("umask", [0o000, 0o077])
def test_modes_do_not_depend_on_the_umask(tmp_path: Path, umask: int) -> None:
    previous = os.umask(umask)
    try:
        folder = private_directory(tmp_path / "a" / "b")
        write_private(folder / "key", b"secret")
        write_public(folder / "ca", b"public")
    finally:
        os.umask(previous)
    paths = [folder.parent, folder, folder / "key", folder / "ca"]
    assert [mode(path) for path in paths] == [0o700, 0o700, 0o600, 0o644]


def test_replacing_a_public_file_makes_it_private(tmp_path: Path) -> None:
    write_public(tmp_path / "key", b"old")
    write_private(tmp_path / "key", b"new")
    assert (read_file(tmp_path / "key", limit=3), mode(tmp_path / "key")) == (b"new", 0o600)


def test_without_replace_the_first_file_stays(tmp_path: Path) -> None:
    write_private(tmp_path / "key", b"first", replace=False)
    with pytest.raises(ConflictError, match="key already exists"):
        write_private(tmp_path / "key", b"second", replace=False)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"key": b"first"}


def test_a_failed_write_leaves_only_the_old_file(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    def full_disk(_descriptor: int) -> None:
        raise OSError(28, "No space left on device")

    write_private(tmp_path / "key", b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InvalidInputError, match="key: No space left on device"):
        write_private(tmp_path / "key", b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"key": b"old"}


def test_errors_name_the_path_and_the_cause(tmp_path: Path) -> None:
    write_public(tmp_path / "file", b"1234")
    with pytest.raises(InvalidInputError, match="file: it is larger than 3 bytes"):
        read_file(tmp_path / "file", limit=3)
    with pytest.raises(InvalidInputError, match="absent: No such file"):
        read_file(tmp_path / "absent", limit=3)
    with pytest.raises(InvalidInputError, match="absent/key: No such file"):
        write_private(tmp_path / "absent" / "key", b"")
    with pytest.raises(InvalidInputError, match="file: a file has that name"):
        private_directory(tmp_path / "file")


def test_a_folder_is_held_until_its_holder_dies(tmp_path: Path) -> None:
    hold = (
        "import pathlib, sys; from cardhive.host.files import exclusive\n"
        "with exclusive(pathlib.Path(sys.argv[1])): print(flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", hold, str(tmp_path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout and holder.stdout.readline()
        with pytest.raises(ConflictError, match="another process is using"), exclusive(tmp_path):
            pass
        holder.kill()
    for _ in range(2):
        with exclusive(tmp_path):
            assert mode(tmp_path / ".lock") == 0o600
