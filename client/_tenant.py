"""A tenant's folder: which hive it trusts, and the contexts that its servers use."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from cardhive.host.files import private_directory, read_file, write_private
from cardhive.protocol.documents import Document, Hex, parse
from cardhive.protocol.errors import InvalidInputError
from cardhive.protocol.manifest import Manifest

DEFAULT_CONTEXT = "default"
_MAX_FILE_BYTES = 1024 * 1024
_CONTEXT_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")

NameKey = Annotated[Hex, Field(min_length=32, max_length=32, repr=False)]


class TenantFile(Document):
    format: Literal["cardhive-tenant-1"] = "cardhive-tenant-1"
    name: str
    controllers: list[str] = Field(min_length=1)
    controller_ca: str | None
    """PEM. Without it, the system's CAs are trusted."""
    fingerprint: Hex
    manifest: Hex
    record: Hex
    name_key: NameKey

    def pinned_manifest(self) -> Manifest:
        manifest = Manifest.decode(self.manifest)
        manifest.require_fingerprint(self.fingerprint)
        return manifest


class ContextFile(Document):
    format: Literal["cardhive-context-1"] = "cardhive-context-1"
    order: Hex
    answer: Hex
    """With the order, this lets a controller that lost the context take it back."""
    channel_key: Annotated[Hex, Field(min_length=16, max_length=16, repr=False)]
    bearer_token: str = Field(pattern=r"^[\w-]+$", repr=False)


class TenantFolder:
    """Its methods block, so async code calls them in a thread."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.tenant_path = path / "tenant.json"
        self.witness_path = path / "witness.db"

    def read_tenant(self) -> TenantFile:
        data = read_file(self.tenant_path, limit=_MAX_FILE_BYTES)
        return parse(TenantFile, data, str(self.tenant_path))

    def write_tenant(self, tenant: TenantFile) -> None:
        private_directory(self.path)
        write_private(self.tenant_path, tenant.to_file())

    def context_path(self, name: str) -> Path:
        if not _CONTEXT_NAME.fullmatch(name):
            raise InvalidInputError(
                "a context's name has 1 to 63 lower-case letters, digits, hyphens and underscores"
            )
        return self.path / "contexts" / f"{name}.json"

    def context_names(self) -> list[str]:
        return sorted(path.stem for path in (self.path / "contexts").glob("*.json"))

    def read_context(self, name: str) -> ContextFile:
        path = self.context_path(name)
        return parse(ContextFile, read_file(path, limit=_MAX_FILE_BYTES), str(path))

    def write_context(self, name: str, context: ContextFile) -> None:
        path = self.context_path(name)
        private_directory(path.parent)
        write_private(path, context.to_file())
