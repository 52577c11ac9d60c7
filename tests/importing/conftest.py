import pytest

from cardhive.client._import.findings import Hints
from cardhive.client._import.reading import read_tokens


@pytest.fixture
def read(tmp_path):
    def read(content, *, name="tokens", owners=None, **hints):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if owners is not None:
            (tmp_path / "owners").write_text(owners, "utf-8")
        return read_tokens(path, Hints(**hints), owners and tmp_path / "owners")

    return read
