"""Vault's TOTP engine, with TLS, storage on disk and an audit log."""

import base64
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from benchmarks.processes import LOOPBACK, Command, cpu_seconds, free_port, program
from benchmarks.service import Service, json_api
from cardhive.host.files import write_private
from cardhive.host.tls import client_context, local_certificate

_CODE_USED = 400


@asynccontextmanager
async def running_vault(folder: Path) -> AsyncIterator[Service]:
    port, certificate = free_port(), local_certificate(folder, [])
    listener = {
        "address": f"{LOOPBACK}:{port}",
        "tls_cert_file": str(certificate.certificate),
        "tls_key_file": str(certificate.key),
    }
    settings = {
        "storage": {"file": {"path": str(folder / "data")}},
        "listener": {"tcp": listener},
        "disable_mlock": True,
        "disable_clustering": True,
    }
    write_private(config := folder / "vault.json", json.dumps(settings).encode())
    command = Command(
        [program("vault"), "server", "-config", config], folder, {"HOME": str(folder)}
    )
    async with command.serving(port) as pid, json_api(port, client_context(certificate.ca)) as api:
        keys = await api.call("/v1/sys/init", secret_shares=1, secret_threshold=1)
        status = await api.call("/v1/sys/unseal", key=keys["keys"][0])
        api.headers["X-Vault-Token"] = keys["root_token"]
        log = {"file_path": str(folder / "audit.log")}
        await api.call("/v1/sys/audit/file", type="file", options=log)
        await api.call("/v1/sys/mounts/totp", type="totp")

        async def enrol(name: str, secret: bytes) -> None:
            await api.call(f"/v1/totp/keys/{name}", key=base64.b32encode(secret).decode())

        async def accepts(name: str, code: str) -> bool:
            reply = await api.call(f"/v1/totp/code/{name}", code=code, refusal=_CODE_USED)
            return bool(reply and reply["data"]["valid"])

        yield Service(f"Vault {status['version']}", enrol, accepts, partial(cpu_seconds, pid))
