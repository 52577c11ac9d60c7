"""The recipient's side: checking an export, and turning it into files that others read."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from cardhive.client.export import pskc
from cardhive.client.export.file import ExportReader, KeyLine, TicketLine, TokenLine
from cardhive.client.export.key_files import KeyFiles, unpadded
from cardhive.client.export.recipient import Recipient
from cardhive.host.files import (
    explaining_os_errors,
    private_directory,
    streaming_private,
    sync_directory,
    write_personal,
)
from cardhive.protocol import crypto
from cardhive.protocol.codes import Flag, Usage
from cardhive.protocol.errors import ConflictError, IntegrityError, InvalidInputError
from cardhive.protocol.export import Exported, ExportTerms, ExportTicket, decode_export_order
from cardhive.protocol.keys import KEY_TYPES, part_sizes
from cardhive.protocol.payloads import Policy
from cardhive.protocol.tenancy import Order
from cardhive.protocol.transcript import Transcript

TOKENS_FILE, KEYS_FOLDER, KEY_LIST = "tokens.pskc", "keys", "keys.json"


class BadExportError(IntegrityError):
    """The file is damaged, or not the one that was expected."""


@dataclass(frozen=True, kw_only=True)
class OpenKey:
    """All that a key's file has no place for."""

    id: str
    file: str
    type: str
    usage: str
    group: str
    disabled: bool
    expires_at: int | None


@dataclass(kw_only=True)
class Opening:
    fingerprint: str = ""
    tenant: str = ""
    exported_at: int = 0
    default_realm: str | None = None
    tokens: int = 0
    keys: list[OpenKey] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def open_export(
    path: Path,
    directory: Path,
    key: crypto.PrivateKey,
    passphrase: bytes,
    *,
    fingerprint: bytes | None = None,
    tenant: bytes | None = None,
    advance: Callable[[], object] = lambda: None,
) -> Opening:
    """It needs no network. Unless all of the file checks out, nothing is left in `directory`."""
    with explaining_os_errors("read", path):
        file = path.open("rb")
    with file, _staging(directory) as stage, ExitStack() as stack:
        reader, opener = ExportReader(file), _Opener(stage, stack, key, passphrase)
        try:
            opener.read(reader, advance)
        except IntegrityError as error:
            raise BadExportError(f"{path}, line {reader.line_number}: {error}") from None
        if fingerprint and fingerprint.hex() != opener.found.fingerprint:
            raise BadExportError(f"{path} is of another hive, {opener.found.fingerprint}")
        if tenant and tenant.hex() != opener.found.tenant:
            raise BadExportError(f"{path} is of another tenant, {opener.found.tenant}")
        opener.finish()
    return opener.found


@contextmanager
def _staging(directory: Path) -> Iterator[Path]:
    for name in (TOKENS_FILE, KEYS_FOLDER, KEY_LIST):
        if (directory / name).exists():
            raise ConflictError(f"{directory / name} exists already: give another folder")
    is_new = not directory.exists()
    private_directory(directory, personal=True)
    try:
        with (
            explaining_os_errors("write in", directory),
            tempfile.TemporaryDirectory(dir=directory, prefix=".", suffix=".partial") as stage,
        ):
            yield Path(stage)
            for made in sorted(Path(stage).iterdir()):
                made.rename(directory / made.name)
            sync_directory(directory)
    except BaseException:
        if is_new:
            with suppress(OSError):
                directory.rmdir()
        raise


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        raise IntegrityError(str(error)) from None


class _Opener:
    def __init__(
        self, stage: Path, stack: ExitStack, key: crypto.PrivateKey, passphrase: bytes
    ) -> None:
        self.found = Opening()
        self._stage, self._stack = stage, stack
        self._key, self._passphrase = key, passphrase
        self._key_files = KeyFiles(passphrase)
        self._tokens: pskc.PskcWriter | None = None
        self._order: Order | None = None
        self._export_key = b""

    def read(self, reader: ExportReader, advance: Callable[[], object]) -> None:
        for line, exported in self._checked(reader):
            if isinstance(line, TokenLine):
                self._add_token(line, exported)
            else:
                self._add_key(line, exported)
            advance()

    def _checked(self, reader: ExportReader) -> Iterator[tuple[TokenLine | KeyLine, Exported]]:
        with _as_damage():
            header = reader.header()
            hive = Transcript.decode(header.transcript.encode(errors="replace"))
            for line in reader.lines():
                if isinstance(line, TicketLine):
                    self._take_ticket(line, hive)
                    continue
                exported = Exported.open(self._export_key, line.sealed)
                if (exported.card.header.type in KEY_TYPES) != isinstance(line, KeyLine):
                    raise IntegrityError(f"a card sealed this, but not as a {line.type}")
                yield line, exported
            self._take_order(order := reader.signature(), hive)
        self.found.fingerprint = hive.manifest.fingerprint.hex()
        self.found.tenant = order.record.id.hex()
        self.found.exported_at, self.found.default_realm = header.exported_at, header.default_realm

    def _take_order(self, order: Order, hive: Transcript) -> None:
        order.verify(hive.manifest.fingerprint)
        first = self._order = self._order or order
        if (order.record, order.generation) != (first.record, first.generation):
            raise IntegrityError("the file has the signatures of two admins")

    def _take_ticket(self, line: TicketLine, hive: Transcript) -> None:
        self._take_order(order := decode_export_order(line.order), hive)
        ticket = ExportTicket.verified(line.answer, order, hive.manifest)
        if (named := ExportTerms.of(order).recipient) != crypto.point_of(self._key):
            raise IntegrityError(f"it is sealed to another key, {Recipient(named).fingerprint}")
        self._export_key = ticket.export_key(self._key)

    def _add_token(self, line: TokenLine, exported: Exported) -> None:
        card, policy = exported.card, Policy.decode(exported.card.terms)
        if self._tokens is None:
            file = self._stack.enter_context(
                streaming_private(self._stage / TOKENS_FILE, personal=True)
            )
            self._tokens = pskc.PskcWriter(file, self._passphrase)
        token = pskc.OpenToken(
            **line.model_dump(include={"id", "user", "period", "prefix", "disabled"}),
            secret=unpadded(exported.secret),
            hash=policy.hash,
            digits=policy.digits,
            # A card is ahead of a witness from a backup, and behind if it was shown an old blob.
            counter=max(line.counter, card.next_counter),
            drift=card.drift if line.drift is None else line.drift,
            expiry=card.header.expiry,
            has_pin=Flag.PIN in card.header.flags,
        )
        if (written := pskc.written_id(line.id)) != line.id:
            self._warn(line, f"in PSKC its id is {written!r}")
        if line.user and not pskc.is_writable(line.user):
            self._warn(line, f"PSKC cannot hold the name {line.user!r}, so it has no owner")
        self._tokens.add(token)
        self.found.tokens += 1

    def _warn(self, line: TokenLine, text: str) -> None:
        self.found.warnings.append(f"{line.id!r}: {text}")

    def _add_key(self, line: KeyLine, exported: Exported) -> None:
        header = exported.card.header
        try:
            parts = [exported.open_part(*it) for it in enumerate(line.parts, start=1)]
        except IntegrityError:
            parts = []
        if list(map(len, parts)) != part_sizes(header.type):
            raise IntegrityError(f"a part of the key {line.id!r} is damaged: export it again")
        name, content = self._key_files.file_of(line.id, exported, parts)
        folder = private_directory(self._stage / KEYS_FOLDER, personal=True)
        write_personal(folder / name, content, replace=True)
        self.found.keys.append(
            OpenKey(
                id=line.id,
                file=f"{KEYS_FOLDER}/{name}",
                type=header.type.name.lower(),
                usage=Usage(exported.card.terms[0]).name.lower(),
                group=line.group,
                disabled=line.disabled,
                expires_at=header.expiry or None,
            )
        )

    def finish(self) -> None:
        if self._tokens:
            self._tokens.finish()
        if self.found.keys:
            listed = {"format": "cardhive-keys-1", "keys": [vars(it) for it in self.found.keys]}
            write_personal(
                self._stage / KEY_LIST, json.dumps(listed, indent=2).encode() + b"\n", replace=True
            )
