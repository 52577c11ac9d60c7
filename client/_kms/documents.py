"""What the service's JSON files have in common."""

import os
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator, Field

from cardhive.client import _input
from cardhive.client._kms.group import Point
from cardhive.host.files import read_file
from cardhive.protocol.documents import Document, Hex, parse

LAST_EPOCH = 999_999_999
_MAX_FILE_BYTES = 256 * 1024

_File = TypeVar("_File", bound=Document)


def _on_curve(data: bytes) -> bytes:
    return Point.decode(data).compressed


KeyId = Annotated[str, AfterValidator(lambda id: _input.text("an id", id))]
Epoch = Annotated[int, Field(ge=1, le=LAST_EPOCH)]
PublicKey = Annotated[Hex, AfterValidator(_on_curve)]


def read_document(model: type[_File], path: str | os.PathLike[str]) -> _File:
    return parse(model, read_file(Path(path), limit=_MAX_FILE_BYTES), str(path))
