"""The files that pass between custodians. Mail or an editor may have changed their encoding."""

from pathlib import Path
from typing import TypeVar

from cardhive.host.files import read_text
from cardhive.protocol.documents import Document, parse
from cardhive.protocol.transcript import MAX_TRANSCRIPT_BYTES

_Document = TypeVar("_Document", bound=Document)

# Some hold a whole transcript, in hex.
_MAX_FILE_BYTES = 3 * MAX_TRANSCRIPT_BYTES


def read_document(model: type[_Document], path: Path) -> _Document:
    return parse(model, read_text(path, limit=_MAX_FILE_BYTES).encode(), str(path))
