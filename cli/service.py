"""Running a server until it is told to stop."""

import asyncio
import gc
import logging
import signal
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import uvloop
from fastapi import FastAPI

from cardhive.cli import output
from cardhive.host import logs, supervisor
from cardhive.host.files import exclusive, private_directory
from cardhive.host.monitoring import allow_scraping, watch_host
from cardhive.host.server import collect_garbage_on_time, collect_garbage_seldom, listen, url_of
from cardhive.host.tls import ServerCertificate, expiry_of, local_certificate, server_context
from cardhive.host.tokens import token_at
from cardhive.protocol.errors import InvalidInputError

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

_log = logging.getLogger("cardhive.service")


def run(
    life: Callable[[AsyncExitStack], Awaitable[None]],
    log_format: logs.LogFormat = "auto",
    log_level: logs.LogLevel = "info",
) -> None:
    """`life` starts things on the stack and then waits. A signal closes them in reverse order."""
    logs.configure(log_format, log_level)
    collect_garbage_seldom()
    uvloop.run(_until_stopped(life))


def announce(sentence: str) -> None:
    """Tell the person at the terminal, and systemd, that the server is ready."""
    output.say(sentence, "green")
    supervisor.notify("READY=1")
    gc.freeze()  # What the start made is here to stay, and would only lengthen each collection.


def equip(app: FastAPI, directory: Path, state: Path, certificate: ServerCertificate) -> FastAPI:
    """Give a server's app its token for Prometheus, and have it watch the disk under `state`."""
    allow_scraping(app, token_at(directory / "metrics.token"))
    watch_host(app, state, expiry_of(certificate.certificate).timestamp())
    return app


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
            _log.info("stopping: requests in flight may finish")
            supervisor.notify("STOPPING=1")
            task.cancel()

    loop = asyncio.get_running_loop()
    loop.set_exception_handler(logs.on_loop_error)
    for number in _STOP_SIGNALS:
        loop.add_signal_handler(number, stop)
    async with AsyncExitStack() as stack:
        for chore in (supervisor.feed_watchdog(), collect_garbage_on_time()):
            stack.callback(asyncio.create_task(chore).cancel)
        try:
            await life(stack)
        except asyncio.CancelledError:
            task.uncancel()
        finally:
            stopping = True
