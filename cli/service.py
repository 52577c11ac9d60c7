"""Running a server until it is told to stop."""

import asyncio
import logging
import signal
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import uvloop

from cardhive.host.files import exclusive, private_directory
from cardhive.host.server import collect_garbage_seldom, listen, url_of
from cardhive.host.tls import ServerCertificate, local_certificate, server_context
from cardhive.protocol.errors import InvalidInputError

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def run(life: Callable[[AsyncExitStack], Awaitable[None]]) -> None:
    """`life` starts things on the stack and then waits. A signal closes them in reverse order."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    collect_garbage_seldom()
    uvloop.run(_until_stopped(life))


async def forever() -> None:
    await asyncio.Event().wait()


def claim(stack: AsyncExitStack, directory: Path) -> None:
    """Make a server's folder, and keep other servers out of it."""
    stack.enter_context(exclusive(private_directory(directory)))


@dataclass(frozen=True)
class Listener:
    """A port that is taken before any file is touched, and how TLS is to be served on it."""

    sock: socket.socket
    names: Sequence[str]
    own_certificate: ServerCertificate | None

    @classmethod
    def open(
        cls,
        host: str,
        port: int,
        names: Sequence[str] | None = None,
        certificate: Path | None = None,
        key: Path | None = None,
    ) -> Self:
        if (certificate is None) != (key is None):
            raise InvalidInputError("--tls-cert and --tls-key go together")
        own = ServerCertificate(certificate, key) if certificate and key else None
        if own:
            server_context(own)  # A bad pair is refused now, while nothing has changed.
        sock = listen(host, port)
        is_everywhere = sock.getsockname()[0] in ("0.0.0.0", "::")
        return cls(sock, [*(names or ()), *(() if is_everywhere else (host,))], own)

    @property
    def url(self) -> str:
        return url_of(self.sock)

    def certificate(self, directory: Path) -> ServerCertificate:
        return self.own_certificate or local_certificate(directory, self.names)


@dataclass(frozen=True)
class Running:
    """What a server's callers need to know."""

    url: str
    ca: Path | None
    token_file: Path
    token: str = field(repr=False)

    def ca_pem(self) -> str:
        assert self.ca
        return self.ca.read_text()


async def _until_stopped(life: Callable[[AsyncExitStack], Awaitable[None]]) -> None:
    task = asyncio.current_task()
    assert task
    stopping = False

    def stop() -> None:
        nonlocal stopping
        if not stopping:  # A second signal must not cut the shutdown short.
            stopping = True
            task.cancel()

    for number in _STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, stop)
    async with AsyncExitStack() as stack:
        try:
            await life(stack)
        except asyncio.CancelledError:
            task.uncancel()
        finally:
            stopping = True
