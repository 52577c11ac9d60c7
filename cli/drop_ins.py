"""The ways into a gateway that take no bearer token: privacyIDEA's routes, and RADIUS."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from cardhive.cli import asking
from cardhive.cli.options import file_option, option
from cardhive.client._logins.addresses import Network, network_of
from cardhive.client._radius.clients import RadiusClient, read_clients
from cardhive.host.server import listen_udp
from cardhive.protocol.errors import InvalidInputError

_LOOPBACK = network_of("127.0.0.0/8")

PrivacyideaFrom = Annotated[
    list[str] | None,
    option(
        "Serve privacyIDEA's routes to this address or network. Repeat it for more.",
        metavar="ADDRESS",
    ),
]
RadiusClients = Annotated[
    Path | None, file_option("Serve RADIUS to the clients in this TOML file.")
]
RadiusPort = Annotated[int, option("The UDP port for RADIUS. 0 is any free one.", metavar="N")]
Privacyidea = Annotated[bool, option("Serve privacyIDEA's routes to this host.", "--privacyidea")]
RadiusSecret = Annotated[
    str | None, option("Serve RADIUS to this host, on the port after the gateway's.", metavar="S")
]
RadiusSecretFile = Annotated[
    Path | None, file_option("The same, with the secret in a file. - is stdin, or a prompt.")
]


@dataclass(frozen=True)
class DropIns:
    """Like a `Listener`, it takes its port before any file is changed."""

    privacyidea_callers: Sequence[Network] = ()
    radius_clients: Sequence[RadiusClient] = ()
    radius_socket: socket.socket | None = None

    @classmethod
    def open(cls, callers: list[str] | None, clients: Path | None, host: str, port: int) -> Self:
        networks = [network_of(it) for it in callers or ()]
        if clients is None:
            return cls(networks)
        return cls(networks, read_clients(clients), listen_udp(host, port))

    @classmethod
    def on_loopback(
        cls,
        privacyidea: bool,
        secret: str | None,
        secret_file: Path | None,
        clients_file: Path | None,
        port: int,
    ) -> Self:
        if [secret, secret_file, clients_file].count(None) < 2:
            raise InvalidInputError(
                "give one of --radius-secret, --radius-secret-file and --radius-clients"
            )
        clients = read_clients(clients_file) if clients_file else []
        if secret_file:
            secret = asking.secret(secret_file, "RADIUS secret")
        if secret == "":
            raise InvalidInputError("the RADIUS secret is empty")
        if secret:
            clients = [RadiusClient("loopback", _LOOPBACK, secret.encode(errors="surrogateescape"))]
        sock = listen_udp("127.0.0.1", port) if clients else None
        return cls([_LOOPBACK] if privacyidea else [], clients, sock)

    @property
    def radius_address(self) -> str | None:
        if self.radius_socket is None:
            return None
        host, port = self.radius_socket.getsockname()[:2]
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
