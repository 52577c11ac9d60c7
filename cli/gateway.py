"""`cardhive gateway`."""

from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated

import typer

from cardhive.cli import output, service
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
from cardhive.client._gateway.sweeper import SWEEP_SECONDS, sweeping
from cardhive.host import server
from cardhive.host.files import private_directory
from cardhive.host.tokens import token_at

app = typer.Typer()


@app.command()
def gateway(
    tenant: Tenant,
    context: Context = "default",
    data: Annotated[
        Path | None,
        folder_option("The bearer token and local CA, if not in TENANT/gateways/CONTEXT."),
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
    log_format: LogFormat = "auto",
    log_level: LogLevel = "info",
) -> None:
    """Serve a tenant's tokens and keys as HTTPS and JSON, to holders of a bearer token."""
    listener = service.Listener.open(host, port, names, tls_cert, tls_key)

    async def life(stack: AsyncExitStack) -> None:
        running = await start_gateway(stack, tenant, context, listener, data, sweep_every)
        output.fields(
            {"Gateway": running.url, "CA": running.ca, "Bearer token": running.token_file}
        )
        service.announce("The gateway is ready.")
        await service.forever()

    service.run(life, log_format, log_level)


async def start_gateway(
    stack: AsyncExitStack,
    tenant: Path,
    context: str,
    listener: service.Listener,
    directory: Path | None = None,
    sweep_seconds: int = SWEEP_SECONDS,
) -> service.Running:
    client = await stack.enter_async_context(Client(tenant, context=context))
    # A token for each context, so that a gateway's callers cannot use another's rights.
    directory = private_directory(directory or tenant / "gateways" / context)
    certificate = listener.certificate(directory)
    token = token_at(token_file := directory / "gateway.token")
    api = service.equip(gateway_app(client, token), directory, tenant, certificate)
    await stack.enter_async_context(server.serve(api, listener.sock, certificate))
    if sweep_seconds:
        await stack.enter_async_context(sweeping(client, sweep_seconds))
    return service.Running(listener.url, certificate.ca, token_file, token)
