"""A file's bytes as text. They are held once, and decoded as they are read."""

import codecs
import io
from collections.abc import Callable, Iterator
from functools import partial

from cardhive.client._import import fields
from cardhive.client._import.findings import Findings, RefusedFileError

MAX_FILE_BYTES = 200_000_000
MAX_LINE_LENGTH = 65_536
_CHUNK = 1 << 16
_MAX_TITLES = 50


class Source:
    def __init__(self, data: bytes, findings: Findings) -> None:
        self.size = len(data)
        self._data, self._findings = data, findings
        is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        self._encoding = findings.hints.encoding or ("utf-16" if is_utf16 else "utf-8")
        if self._decodes():
            return
        if self._encoding == "utf-8" and not findings.hints.encoding:
            self._encoding = "cp1252"  # What Excel calls "CSV", and Notepad "ANSI".
            if self._decodes():
                findings.warnings.append(
                    "the file is not UTF-8, so it was read as Windows-1252: "
                    "if names look wrong, give --encoding"
                )
                return
        raise RefusedFileError(
            "the file is not text, or not in this encoding: save it as UTF-8, or give --encoding. "
            "Save a workbook as CSV. An encrypted andOTP backup needs --passphrase-file"
        )

    def _decodes(self) -> bool:
        try:
            return not any("\0" in chunk for chunk in self.chunks())
        except UnicodeError:
            return False

    def _open(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self._data), self._encoding)

    def text(self) -> str:
        return self._data.decode(self._encoding).lstrip("\ufeff")

    def chunks(self) -> Iterator[str]:
        with self._open() as text:
            yield text.read(_CHUNK).lstrip("\ufeff")
            yield from iter(partial(text.read, _CHUNK), "")

    def lines(self) -> Iterator[str]:
        with self._open() as text:
            for number, line in enumerate(iter(partial(text.readline, MAX_LINE_LENGTH + 2), ""), 1):
                if len(line.rstrip("\n")) > MAX_LINE_LENGTH:
                    raise RefusedFileError(
                        f"line {number} is longer than {MAX_LINE_LENGTH:,} characters"
                    )
                yield line.lstrip("\ufeff")  # Files that were joined have a mark each.

    def entries(self, begins: Callable[[str], object]) -> Iterator[tuple[str, str]]:
        """The place and text of each line, but for comments and the titles before the first."""
        begun = False
        for number, line in enumerate(self.lines(), 1):
            if (text := line.strip()) and not text.startswith("#"):
                begun = begun or bool(begins(text))
                if begun or not pass_over_title(self._findings, number, text):
                    yield f"line {number}", text


def pass_over_title(findings: Findings, number: int, text: str) -> bool:
    if fields.may_hold_secret(text) or len(findings.warnings) > _MAX_TITLES:
        return False
    findings.warnings.append(f"line {number} was taken for a title, and not read")
    return True
