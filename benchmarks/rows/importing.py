"""`cardhive token import` of a large file, with cards that take no time."""

import asyncio
import base64
import hmac
import json
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.padding import PKCS7
from cryptography.hazmat.primitives.twofactor.hotp import HOTP

from benchmarks.appliance import Array
from benchmarks.bench import Bench
from benchmarks.gateway import new_tenant
from benchmarks.hive import running_hive
from benchmarks.report import Report
from benchmarks.tenants import SECRET_BYTES
from cardhive.client import Client
from cardhive.simulator.meter import INSTANT

_ARRAY = Array(INSTANT, 4)
_SPOT_CHECKS = 100
# A child's peak counts its parent's memory at the fork, so a small process stands between.
_MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_XMLENC = "http://www.w3.org/2001/04/xmlenc#"
_ENCRYPTED = f"""<xenc:EncryptionMethod Algorithm="{_XMLENC}aes128-cbc"/>
<xenc:CipherData><xenc:CipherValue>{{}}</xenc:CipherValue></xenc:CipherData>"""
_HEAD = f"""<KeyContainer Version="1.0" xmlns="urn:ietf:params:xml:ns:keyprov:pskc"
xmlns:xenc="{_XMLENC}"><EncryptionKey/>
<MACMethod Algorithm="http://www.w3.org/2000/09/xmldsig#hmac-sha1">
<MACKey>{_ENCRYPTED}</MACKey></MACMethod>
"""
_PACKAGE = f"""<KeyPackage>
<DeviceInfo><Manufacturer>Example</Manufacturer><SerialNo>{{serial}}</SerialNo></DeviceInfo>
<Key Id="{{serial}}" Algorithm="urn:ietf:params:xml:ns:keyprov:pskc:hotp">
<AlgorithmParameters><ResponseFormat Length="6" Encoding="DECIMAL"/></AlgorithmParameters>
<Data><Secret><EncryptedValue>{_ENCRYPTED}</EncryptedValue><ValueMAC>{{mac}}</ValueMAC></Secret>
<Counter><PlainValue>0</PlainValue></Counter></Data>
</Key></KeyPackage>
"""


def _csv(tokens: dict[str, bytes], _key: bytes) -> Iterator[str]:
    return (f"{serial},{secret.hex()},hotp,6,0\n" for serial, secret in tokens.items())


def _pskc(tokens: dict[str, bytes], key: bytes) -> Iterator[str]:
    def encrypted(value: bytes) -> bytes:
        iv, padder = os.urandom(16), PKCS7(128).padder()
        cipher = Cipher(algorithms.AES(key), modes.CBC(iv)).encryptor()
        return iv + cipher.update(padder.update(value) + padder.finalize()) + cipher.finalize()

    mac_key = os.urandom(20)
    yield _HEAD.format(base64.b64encode(encrypted(mac_key)).decode())
    for serial, secret in tokens.items():
        value = encrypted(secret)
        mac = base64.b64encode(hmac.digest(mac_key, value, "sha1")).decode()
        yield _PACKAGE.format(base64.b64encode(value).decode(), serial=serial, mac=mac)
    yield "</KeyContainer>\n"


@dataclass(frozen=True)
class _Run:
    imported: int
    seconds: float
    megabytes: float


def _import(*arguments: str | Path) -> _Run:
    cardhive = Path(sys.executable).with_name("cardhive")
    command = [sys.executable, "-c", _MEASURED, cardhive, "token", "import", "--json", *arguments]
    began = time.perf_counter()
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    seconds = time.perf_counter() - began
    reply, kibibytes = printed.splitlines()
    return _Run(len(json.loads(reply)["imported"]), seconds, int(kibibytes) * 1024 / 1e6)


async def _check(tenant: Path, tokens: dict[str, bytes]) -> None:
    async with Client(tenant) as client:
        for serial in list(tokens)[:: max(1, len(tokens) // _SPOT_CHECKS)]:
            if not await client.verify(
                serial, HOTP(tokens[serial], 6, SHA1()).generate(0).decode()
            ):
                raise RuntimeError("an imported token refused its first code")


async def run(bench: Bench, report: Report) -> None:
    size, key = bench.plan.imported_tokens, os.urandom(16)
    tokens = {f"fob-{number:07}": secrets.token_bytes(SECRET_BYTES) for number in range(size)}
    table = report.table("import", "File", "Size", "Import", "Second run", "Peak memory")
    for name, write in (("CSV", _csv), ("encrypted PSKC", _pskc)):
        folder = bench.folder()
        file, key_file = folder / "tokens", folder / "key"
        file.write_text("".join(write(tokens, key)))
        key_file.write_text(key.hex())
        async with running_hive(folder, _ARRAY) as hive:
            tenant = await new_tenant(bench.folder(), hive.address)
            arguments = (file, f"--tenant={tenant}", f"--key-file={key_file}")
            first, second = [await asyncio.to_thread(_import, *arguments) for _ in range(2)]
            if (first.imported, second.imported) != (size, 0):
                raise RuntimeError(f"two runs imported {first.imported} and {second.imported}")
            await _check(tenant, tokens)
        megabytes = max(first.megabytes, second.megabytes)
        times = (f"{each.seconds:.0f} s" for each in (first, second))
        table.add(name, f"{file.stat().st_size / 1e6:.0f} MB", *times, f"{megabytes:.0f} MB")
        report.at_most(f"Import of {size:,} tokens, {name}", first.seconds, 300, "{:.0f} s")
        report.at_most(f"Memory for that import, {name}", megabytes, 300, "{:.0f} MB")
