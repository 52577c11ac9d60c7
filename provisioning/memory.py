"""What a custodian signed last, kept beside their key.

A proposal brings its own transcript, whose end may have been cut off. Cards know nothing of
retirements, so a rotation that is signed on such a transcript gives a retired card the new keys.
"""

from pathlib import Path
from typing import Literal

from pydantic import Field

from cardhive.host.files import write_private
from cardhive.protocol.documents import Document
from cardhive.protocol.entries import Digest
from cardhive.provisioning.files import read_document
from cardhive.provisioning.proposal import Proposal
from cardhive.provisioning.wording import decisions


class Signed(Document):
    proposal: Digest
    words: list[str]


class _MemoryFile(Document):
    format: Literal["cardhive-signed-1"] = "cardhive-signed-1"
    hives: dict[str, Signed] = Field(default_factory=dict)
    """By fingerprint."""


class Memory:
    def __init__(self, key: Path) -> None:
        self._path = Path(f"{key}.signed")
        file = read_document(_MemoryFile, self._path) if self._path.exists() else _MemoryFile()
        self._hives = dict(file.hives)

    def left_out_of(self, proposal: Proposal) -> Signed | None:
        """The last one signed, if this proposal goes on as though it had not been."""
        last = self._hives.get(_hive_of(proposal))
        if last is None or last.proposal == proposal.id or proposal.before.has(last.proposal):
            return None
        return last

    def keep(self, proposal: Proposal) -> None:
        words = list(decisions(proposal))
        self._hives[_hive_of(proposal)] = Signed(proposal=proposal.id, words=words)
        write_private(self._path, _MemoryFile(hives=self._hives).to_file())


def _hive_of(proposal: Proposal) -> str:
    return proposal.before.manifest.fingerprint.hex()
