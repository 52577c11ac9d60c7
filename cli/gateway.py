"""`cardhive gateway`."""

from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated

import typer

from cardhive.cli import output, service
from cardhive.cli.drop_ins import DropIns, PrivacyideaFrom, RadiusClients, RadiusPort
from cardhive.cli.options import (
    Context,
    Host,
    LogFormat,
    LogLevel,
    Names,
    Port,
    Tenant,
    TlsCert,
    TlsKey,
    folder_option,
    option,
)
from cardhive.client import Client
from cardhive.client._gateway.app import gateway_app
from cardhive.client._gateway.bearers import Bearers, gateway_folder
from cardhive.client._gateway.sweeper import SWEEP_SECONDS, sweeping
from cardhive.client._radius import server as radius
from cardhive.host import server
from cardhive.host.files import private_directory

app = typer.Typer()


@app.command()
def gateway(
    tenant: Tenant,
    context: Context = "default",
    data: Annotated[
        Path | None,
        folder_option("The bearer tokens and local CA, if not in TENANT/gateways/CONTEXT."),
    ] = None,
    host: Host = "127.0.0.1",
    port: Port = 8444,
    names: Names = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    sweep_every: Annotated[
        int,
        option(
            "How often to delete what has expired. 0 is never.",
            metavar="SECONDS",
            min=0,
            max=86_400,
        ),
    ] = SWEEP_SECONDS,
    cross_check: Annotated[
        float,
        option(
            "The share of keys' results that a second card repeats.", metavar="0..1", min=0, max=1
        ),
    ] = 0,
    privacyidea_from: PrivacyideaFrom = None,
    radius_clients: RadiusClients = None,
    radius_port: RadiusPort = 1812,
    log_format: LogFormat = "auto",
    log_level: LogLevel = "info",
) -> None:
    """Serve a tenant's tokens and keys as HTTPS and JSON, to holders of a bearer token."""
    listener = service.Listener.open(host, port, names, tls_cert, tls_key)
    drop_ins = DropIns.open(privacyidea_from, radius_clients, host, radius_port)

    async def life(stack: AsyncExitStack) -> None:
        running = await start_gateway(
            stack, tenant, context, listener, drop_ins, data, sweep_every, cross_check=cross_check
        )
        output.fields(
            {
                "Gateway": running.url,
                "RADIUS": drop_ins.radius_address,
                "CA": running.ca,
                "Bearer token": running.token_file if running.token else None,
            }
        )
        service.announce("The gateway is ready.")
        await service.forever()

    service.run(life, log_format, log_level)


async def start_gateway(
    stack: AsyncExitStack,
    tenant: Path,
    context: str,
    listener: service.Listener,
    drop_ins: DropIns,
    directory: Path | None = None,
    sweep_seconds: int = SWEEP_SECONDS,
    *,
    needs_token: bool = False,
    cross_check: float = 0,
) -> service.Running:
    """The result has no token if the default one was revoked, unless the caller needs one."""
    client = await stack.enter_async_context(
        Client(tenant, context=context, cross_check=cross_check)
    )
    directory = private_directory(gateway_folder(tenant, context, directory))
    certificate = listener.certificate(directory)
    bearers = Bearers(directory)
    token = bearers.default_token(always=needs_token)
    api = gateway_app(client, bearers, drop_ins.privacyidea_callers)
    api = service.equip(api, directory, tenant, certificate)
    await stack.enter_async_context(server.serve(api, listener.sock, certificate))
    if sock := drop_ins.radius_socket:
        await stack.enter_async_context(radius.serve(client, sock, drop_ins.radius_clients))
    if sweep_seconds:
        await stack.enter_async_context(sweeping(client, sweep_seconds))
    return service.Running(listener.url, certificate.ca, bearers.default_path, token or "")
