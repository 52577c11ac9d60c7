"""Works out a file's format from its content, and reads all of it."""

import re
from itertools import islice
from pathlib import Path

from cardhive.client._import import apps, layouts, owners, pam, uris, vaults
from cardhive.client._import.findings import Findings, Hints, RefusedFileError
from cardhive.client._import.pskc_keys import read_pskc
from cardhive.client._import.sheet import SAMPLE_LINES
from cardhive.client._import.source import MAX_FILE_BYTES, Source
from cardhive.host.files import read_file

_JSON = re.compile(r'\{\s*["}]|\[\s*[{\[\]]')


def read_tokens(path: Path, hints: Hints, owners_file: Path | None = None) -> Findings:
    """Raises `RefusedFileError` for the file as a whole. Bad entries are among the findings."""
    findings = Findings(hints)
    _read(read_file(path, limit=MAX_FILE_BYTES), path, findings)
    if not (findings.tokens or findings.skipped or findings.problems):
        raise RefusedFileError("the file holds no token")
    if owners_file:
        source = Source(read_file(owners_file, limit=MAX_FILE_BYTES), findings)
        owners.read_owners(source, findings)
    owners.settle_owners(findings)
    return findings


def _read(data: bytes, path: Path, findings: Findings) -> None:
    if findings.hints.passphrase and not findings.hints.encoding and vaults.is_andotp(data):
        data = vaults.open_andotp(data, findings.hints)
    source = Source(data, findings)
    start = next(source.chunks()).lstrip()
    if not any(map(str.strip, source.chunks())):
        raise RefusedFileError("the file is empty")
    if start.startswith("<"):
        read_pskc(source, findings)
    elif _JSON.match(start):
        apps.read_json(source, findings)
    else:
        _read_lines(source, path, findings)


def _read_lines(source: Source, path: Path, findings: Findings) -> None:
    sample = list(islice(filter(None, map(str.strip, source.lines())), SAMPLE_LINES))
    if any(map(uris.URI_LINE.match, sample)):
        uris.read_uris(source, findings)
    elif any(map(pam.OATH_LINE.match, sample)):
        pam.read_users_oath(source, findings)
    elif any(map(pam.GOOGLE_OPTION.match, sample)):
        pam.read_google_authenticator(source, findings, path)
    else:
        layouts.read_csv(source, findings)
