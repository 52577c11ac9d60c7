"""The applet's CAP file, and the hash that custodians sign."""

import hashlib
import io
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from cardhive.host.files import read_file
from cardhive.protocol.codes import APPLET_AID
from cardhive.protocol.errors import InvalidInputError

_MAX_FILE_BYTES = 4 * 1024 * 1024
_MAX_COMPONENT_BYTES = 3 + 0xFFFF
# In the order of loading. The Descriptor and Debug components never reach a card.
_COMPONENTS = (
    *("Header", "Directory", "Import", "Applet", "Class", "Method", "StaticField", "Export"),
    *("ConstantPool", "RefLocation"),
)
_ONLY_OUR_APPLET = bytes([1, len(APPLET_AID)]) + APPLET_AID


@dataclass(frozen=True)
class Cap:
    file: bytes
    load_file: bytes

    @property
    def hash(self) -> bytes:
        return hashlib.sha256(self.load_file).digest()


def read_cap(path: Path) -> Cap:
    data = read_file(path, limit=_MAX_FILE_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            components = {name: _component(archive, name) for name in _COMPONENTS}
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        raise InvalidInputError(f"{path} is not a CAP file: {error}") from None
    if not components["Applet"].startswith(_ONLY_OUR_APPLET, 3):
        raise InvalidInputError(f"{path} does not hold cardhive's applet: make it with `make cap`")
    return Cap(data, b"".join(components.values()))


def _component(archive: zipfile.ZipFile, name: str) -> bytes:
    entries = [it for it in archive.infolist() if it.filename.endswith(f"/javacard/{name}.cap")]
    if not entries and name in ("Applet", "Export"):
        return b""
    # With two, the hash could cover one while the card gets the other.
    if len(entries) != 1:
        raise ValueError(f"it has {len(entries)} {name} components")
    with archive.open(entries[0]) as file:
        data = file.read(_MAX_COMPONENT_BYTES + 1)
    if len(data) != 3 + int.from_bytes(data[1:3]):
        raise ValueError(f"its {name} component has the wrong length")
    return data
