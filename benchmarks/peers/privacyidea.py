"""privacyIDEA under gunicorn, with TLS, PostgreSQL and its default settings."""

import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from benchmarks.peers.postgres import running_postgres
from benchmarks.processes import LOOPBACK, Command, cpu_seconds, free_port, program
from benchmarks.service import Service, json_api
from cardhive.host.files import write_private
from cardhive.host.tls import client_context, local_certificate

_APP = "privacyidea.app:create_app(config_name='production')"


async def _set_up(folder: Path, database: str, password: str) -> dict[str, str]:
    """Returns the environment in which it finds its settings."""
    settings = {
        "SQLALCHEMY_DATABASE_URI": database,
        "SECRET_KEY": secrets.token_hex(),
        "PI_PEPPER": secrets.token_hex(),
        "PI_ENCFILE": str(folder / "enckey"),
        "PI_AUDIT_KEY_PRIVATE": str(folder / "audit-private.pem"),
        "PI_AUDIT_KEY_PUBLIC": str(folder / "audit-public.pem"),
        "PI_LOGFILE": str(folder / "privacyidea.log"),
        "PI_UUID_FILE": str(folder / "uuid"),
    }
    lines = [f"{name} = {value!r}\n" for name, value in settings.items()]
    write_private(config := folder / "pi.cfg", "".join(lines).encode())
    environment = {"PRIVACYIDEA_CONFIGFILE": str(config), "HOME": str(folder), "PATH": os.defpath}
    for step in (
        ["setup", "create_enckey"],
        ["setup", "create_audit_keys"],
        ["setup", "create_tables"],
        ["admin", "add", "admin", "--password", password],
    ):
        await Command([program("pi-manage"), *step], folder, environment).run()
    return environment


@asynccontextmanager
async def running_privacyidea(folder: Path) -> AsyncIterator[Service]:
    gunicorn = program("pi-manage").with_name("gunicorn")
    port, certificate, password = free_port(), local_certificate(folder, []), secrets.token_hex()
    options = [
        f"--bind={LOOPBACK}:{port}",
        f"--certfile={certificate.certificate}",
        f"--keyfile={certificate.key}",
        f"--workers={os.cpu_count()}",
        # Workers with threads keep their connections alive, as the other servers do.
        "--threads=2",
        "--keep-alive=60",
    ]
    async with running_postgres() as (database, postgres):
        command = Command(
            [gunicorn, *options, _APP], folder, await _set_up(folder, database, password)
        )
        tls = client_context(certificate.ca)
        async with command.serving(port) as pid, json_api(port, tls) as api:
            login = await api.call("/auth", username="admin", password=password)
            api.headers["Authorization"] = login["result"]["value"]["token"]

            async def enrol(name: str, secret: bytes) -> None:
                await api.call("/token/init", type="totp", serial=name, otpkey=secret.hex())

            async def accepts(name: str, code: str) -> bool:
                guess: dict[str, Any] = {"serial": name, "pass": code}
                reply = await api.call("/validate/check", **guess)
                return reply["result"]["value"] is True

            def cpu() -> float:
                return sum(cpu_seconds(each, with_children=True) for each in (pid, postgres))

            yield Service(login["version"], enrol, accepts, cpu)
