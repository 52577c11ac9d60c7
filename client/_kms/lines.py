"""Updating wrapped keys that an application keeps, as lines of base64."""

import base64
import binascii
import codecs
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

from cardhive.client._kms.header import MAGIC
from cardhive.client._kms.updatable import KeyUpdate
from cardhive.protocol.errors import InvalidInputError

_MAX_LINE_BYTES = 64 * 1024
_START = base64.b64encode(MAGIC)


def updated(source: BinaryIO, factors: KeyUpdate) -> Iterator[bytes]:
    """One line for each line. Whatever stands before a tab, such as a row's id, is kept."""
    for number, line in enumerate(iter(partial(source.readline, _MAX_LINE_BYTES + 1), b""), 1):
        try:
            if len(line) > _MAX_LINE_BYTES:
                raise InvalidInputError(f"it is longer than {_MAX_LINE_BYTES} bytes")
            # Otherwise a key could pass for a row's id, and miss its update unnoticed.
            line = line.removeprefix(codecs.BOM_UTF8).rstrip()
            if b"\r" in line:
                raise InvalidInputError("it holds a carriage return: end lines with LF or CRLF")
            row, tab, text = line.rpartition(b"\t")
            if _START in row.replace(text.strip(), b""):
                raise InvalidInputError(
                    "it holds a second wrapped key: give each a line of its own"
                )
            if text := text.strip():
                text = base64.b64encode(factors.apply(base64.b64decode(text, validate=True)))
        except binascii.Error:
            raise InvalidInputError(f"line {number}: it is not base64") from None
        except InvalidInputError as error:
            error.args = (f"line {number}: {error}",)
            raise
        yield row + tab + text + b"\n"
