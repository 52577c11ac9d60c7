"""A PostgreSQL server with its default settings."""

import asyncio
import os
import secrets
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks.processes import LOOPBACK, Command, free_port, program
from cardhive.host.files import write_private

_READY_SECONDS = 1


@asynccontextmanager
async def running_postgres(scheme: str = "postgresql+psycopg2") -> AsyncIterator[tuple[str, int]]:
    """Gives its URL and its process id."""
    # It refuses to run as root, and another user may not be able to reach our own folders.
    user = "nobody" if os.geteuid() == 0 else None
    port, password = free_port(), secrets.token_hex()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        write_private(folder / "password", password.encode())
        if user:
            shutil.chown(folder, user)
            shutil.chown(folder / "password", user)
        options = ["--username=bench", "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8"]
        await Command([program("initdb"), "-D", "data", *options], folder, {}, user).run()
        options = ["-D", "data", "-h", LOOPBACK, "-p", str(port), "-k", ""]
        async with Command([program("postgres"), *options], folder, {}, user).serving(port) as pid:
            await asyncio.sleep(_READY_SECONDS)  # It listens a moment before it lets anyone in.
            yield f"{scheme}://bench:{password}@{LOOPBACK}:{port}/postgres", pid
