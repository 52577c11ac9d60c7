"""Tokens as PSKC (RFC 6030) under a passphrase, written one at a time.

It has only the algorithms that the RFC requires of every reader. python-pskc, which reads ours,
would hold all tokens in memory to write them.
"""

import hashlib
import hmac
import os
import re
from base64 import b64encode
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import BinaryIO
from urllib.parse import unquote
from xml.sax.saxutils import escape, quoteattr

from cardhive.client.export.key_files import encrypt_cbc
from cardhive.protocol.codes import Hash, Size

ROUNDS = 1_300_000
MODULE = "cardhive"
"""Tells our own import that a TOTP token's Counter is its next time step."""

# XML has no room for most of these, and readers drop the rest.
_UNWRITABLE = re.compile(r"[\x00-\x1f\ufffe\uffff]|\A\s|\s\Z")

_START = """\
<?xml version="1.0" encoding="UTF-8"?>
<KeyContainer Version="1.0" xmlns="urn:ietf:params:xml:ns:keyprov:pskc" \
xmlns:xenc="http://www.w3.org/2001/04/xmlenc#" xmlns:xenc11="http://www.w3.org/2009/xmlenc11#" \
xmlns:pkcs5="http://www.rsasecurity.com/rsalabs/pkcs/schemas/pkcs-5v2-0#">
<EncryptionKey><xenc11:DerivedKey><xenc11:KeyDerivationMethod \
Algorithm="http://www.rsasecurity.com/rsalabs/pkcs/schemas/pkcs-5v2-0#pbkdf2">\
<pkcs5:PBKDF2-params xmlns=""><Salt><Specified>{salt}</Specified></Salt>\
<IterationCount>{rounds}</IterationCount><KeyLength>16</KeyLength><PRF/></pkcs5:PBKDF2-params>\
</xenc11:KeyDerivationMethod></xenc11:DerivedKey></EncryptionKey>
<MACMethod Algorithm="http://www.w3.org/2000/09/xmldsig#hmac-sha1"><MACKey>{mac_key}</MACKey>\
</MACMethod>
"""
_ENCRYPTED = """\
<xenc:EncryptionMethod Algorithm="http://www.w3.org/2001/04/xmlenc#aes128-cbc"/>\
<xenc:CipherData><xenc:CipherValue>{}</xenc:CipherValue></xenc:CipherData>"""
_PACKAGE = """\
<KeyPackage><DeviceInfo><SerialNo>{serial}</SerialNo></DeviceInfo>\
<CryptoModuleInfo><Id>{module}</Id></CryptoModuleInfo>\
<Key Id={id} Algorithm="urn:ietf:params:xml:ns:keyprov:pskc:{type}">\
<AlgorithmParameters><Suite>HMAC-{hash}</Suite>\
<ResponseFormat Length="{digits}" Encoding="DECIMAL"/></AlgorithmParameters>\
<Data><Secret><EncryptedValue>{secret}</EncryptedValue><ValueMAC>{mac}</ValueMAC></Secret>\
{numbers}</Data>{user}<Policy>{policy}<KeyUsage>OTP</KeyUsage></Policy>{extension}</Key>\
</KeyPackage>
"""


@dataclass(frozen=True, kw_only=True)
class OpenToken:
    id: str
    user: str | None
    secret: bytes = field(repr=False)
    hash: Hash
    digits: int
    counter: int
    period: int | None
    drift: int
    expiry: int
    has_pin: bool
    prefix: str | None
    disabled: bool


def is_writable(text: str) -> bool:
    return not _UNWRITABLE.search(text)


def written_id(id: str) -> str:
    """No two ids become one: one that reads like another's escaped form is escaped too."""
    plain = id
    while is_writable(plain):
        if (unescaped := unquote(plain)) == plain:
            return id
        plain = unescaped
    return _UNWRITABLE.sub(lambda it: f"%{it[0].encode().hex('%')}", id.replace("%", "%25"))


class PskcWriter:
    def __init__(self, file: BinaryIO, passphrase: bytes) -> None:
        salt = os.urandom(Size.BLOCK)
        self._file = file
        self._key = hashlib.pbkdf2_hmac("sha1", passphrase, salt, ROUNDS, Size.BLOCK)
        self._mac_key = os.urandom(hashlib.sha1().digest_size)
        mac_key = _ENCRYPTED.format(_base64(self._encrypted(self._mac_key)))
        file.write(_START.format(salt=_base64(salt), rounds=ROUNDS, mac_key=mac_key).encode())

    def add(self, token: OpenToken) -> None:
        """An owner's name that cannot be written is left out: another could be somebody else's."""
        secret, id = self._encrypted(token.secret), written_id(token.id)
        has_owner = token.user and is_writable(token.user)
        package = _PACKAGE.format(
            serial=escape(id),
            module=MODULE,
            id=quoteattr(id),
            type="totp" if token.period else "hotp",
            hash=token.hash.name,
            digits=token.digits,
            secret=_ENCRYPTED.format(_base64(secret)),
            mac=_base64(hmac.digest(self._mac_key, secret, "sha1")),
            numbers=_numbers(token),
            user=f"<UserId>{escape(str(token.user))}</UserId>" if has_owner else "",
            policy=_policy(token),
            extension=_extension(token),
        )
        self._file.write(package.encode())

    def finish(self) -> None:
        self._file.write(b"</KeyContainer>\n")

    def _encrypted(self, plain: bytes) -> bytes:
        iv = os.urandom(Size.BLOCK)
        return iv + encrypt_cbc(self._key, iv, plain)


def _numbers(token: OpenToken) -> str:
    numbers = {"Counter": token.counter}
    if token.period:
        numbers |= {"Time": 0, "TimeInterval": token.period, "TimeDrift": token.drift}
    return "".join(f"<{tag}><PlainValue>{it}</PlainValue></{tag}>" for tag, it in numbers.items())


def _policy(token: OpenToken) -> str:
    end = f"<ExpiryDate>{datetime.fromtimestamp(token.expiry, UTC):%Y-%m-%dT%H:%M:%SZ}</ExpiryDate>"
    return end * bool(token.expiry) + '<PINPolicy PINUsageMode="Prepend"/>' * token.has_pin


def _extension(token: OpenToken) -> str:
    """What PSKC has no place for."""
    attributes = f" Prefix={quoteattr(token.prefix)}" if token.prefix else ""
    attributes += ' Disabled="true"' * token.disabled
    return attributes and f'<Extensions><Token xmlns="urn:cardhive:pskc"{attributes}/></Extensions>'


def _base64(data: bytes) -> str:
    return b64encode(data).decode()
