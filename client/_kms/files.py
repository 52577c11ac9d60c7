"""Encrypting and decrypting files and folders, in constant memory."""

import stat
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Protocol

from cardhive.client._kms import stream, tree
from cardhive.client._kms.errors import UnwrapError
from cardhive.client._kms.header import Header
from cardhive.client._kms.run import STDIN, OutputError, Run, naming, standard_input
from cardhive.host.files import explaining_os_errors, private_directory
from cardhive.protocol.errors import InvalidInputError

_AT_ONCE = 16


class NewKeys(Protocol):
    def new(self, count: int) -> Sequence[tuple[Header, bytes]]:
        """For several files at once, so that several cards work on a folder."""


class OldKeys(Protocol):
    def open(self, headers: Sequence[Header]) -> Sequence[bytes | UnwrapError]:
        """An error stands for a header that does not open. Any other is raised."""


def measure(source: Path) -> tuple[int, int | None]:
    """How many files there are, and their bytes. A pipe's are not known."""
    if source == STDIN:
        return 1, None
    with explaining_os_errors("read", source):
        status = source.stat()
    if not stat.S_ISDIR(status.st_mode):
        return 1, status.st_size if stat.S_ISREG(status.st_mode) else None
    count = size = 0
    for _, status in tree.walk(source):
        if not stat.S_ISDIR(status.st_mode):
            count, size = count + 1, size + status.st_size
    return count, size


def encrypt(source: Path, target: Path, keys: NewKeys, run: Run, *, replace: bool = False) -> None:
    if not _is_folder(source, target, replace):
        with naming(source), _open(source) as file:
            ((header, key),) = keys.new(1)
            _write(target, stream.encrypted(header, key, file, run.progress), run, replace)
        return
    with tree.drafting_folder(target) as draft:
        for batch in _batches(source, draft, run):
            for (path, copy), (header, key) in zip(batch, keys.new(len(batch)), strict=True):
                with run.attempt(path), tree.open_regular(path) as file:
                    _write(copy, stream.encrypted(header, key, file, run.progress), run)


def decrypt(source: Path, target: Path, keys: OldKeys, run: Run, *, replace: bool = False) -> None:
    if not _is_folder(source, target, replace):
        with naming(source), _open(source) as file:
            header = Header.read(file)
            _decrypt(header, keys.open([header])[0], file, target, run, replace)
        return
    with tree.drafting_folder(target) as draft:
        for batch in _batches(source, draft, run):
            found = []
            for path, copy in batch:
                with run.attempt(path), tree.open_regular(path) as file:
                    found.append((path, copy, Header.read(file)))
            opened = keys.open([header for *_, header in found])
            for (path, copy, header), key in zip(found, opened, strict=True):
                with run.attempt(path), tree.open_regular(path) as file:
                    file.seek(len(header.encode()))
                    _decrypt(header, key, file, copy, run)


def _is_folder(source: Path, target: Path, replace: bool) -> bool:
    """Also refuses a target that would cost data, before any card is asked."""
    if target == STDIN:
        raise InvalidInputError("the output must be a file or a folder, to appear only when whole")
    with explaining_os_errors("read", source):
        is_folder = source != STDIN and stat.S_ISDIR(source.stat().st_mode)
    tree.require_free(target, replace=replace and not is_folder)
    if source != STDIN and target.resolve().is_relative_to(source.resolve()):
        raise InvalidInputError(f"the output {target} must not be {source}, or inside it")
    return is_folder


def _batches(source: Path, draft: Path, run: Run) -> Iterator[list[tuple[Path, Path]]]:
    """The regular files, each with its place in the draft. This makes the draft's folders."""

    def pairs() -> Iterator[tuple[Path, Path]]:
        for path, status in tree.walk(source):
            copy = draft / path.relative_to(source)
            if stat.S_ISDIR(status.st_mode):
                private_directory(copy)
            elif stat.S_ISREG(status.st_mode):
                yield path, copy
            else:
                with run.attempt(path):
                    tree.require_regular(status)

    remaining = pairs()
    while batch := list(islice(remaining, _AT_ONCE)):
        yield batch


def _decrypt(
    header: Header,
    key: bytes | UnwrapError,
    body: BinaryIO,
    target: Path,
    run: Run,
    replace: bool = False,
) -> None:
    if isinstance(key, UnwrapError):
        raise key
    run.progress(len(header.encode()))
    _write(target, stream.decrypted(header, key, body, run.progress), run, replace)


def _write(target: Path, pieces: Iterator[bytes], run: Run, replace: bool = False) -> None:
    def read() -> Iterator[bytes]:
        try:
            yield from pieces
        except OSError as error:
            raise InvalidInputError(error.strerror or str(error)) from None

    try:
        tree.write_whole(target, read(), replace=replace)
    except InvalidInputError as error:
        if isinstance(error.__cause__, OSError):
            raise OutputError(str(error)) from None
        raise
    run.done += 1


def _open(source: Path) -> AbstractContextManager[BinaryIO]:
    """What the user names may be a link or a pipe."""
    return standard_input() if source == STDIN else source.open("rb")
