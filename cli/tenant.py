"""`cardhive tenant …`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from cardhive.cli import asking, output
from cardhive.cli.ceremony import parse_fingerprint
from cardhive.cli.options import Json, Tenant, file_option, folder_option, option
from cardhive.client._setup import create_tenant
from cardhive.client._tenant import TenantFolder
from cardhive.host.tls import read_certificates
from cardhive.host.tokens import checked_token
from cardhive.protocol.tenancy import TenantRecord

app = typer.Typer(name="tenant")


@app.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What the operator and apps show.")],
    tenant: Tenant,
    keys: Annotated[Path, folder_option("Where to put the admin and recovery keys.")],
    controller: Annotated[str, option("As https://HOST:PORT.", metavar="URL")],
    fingerprint: Annotated[
        str, option("The hive's fingerprint, as its custodians gave it to you.", metavar="HEX")
    ],
    ca: Annotated[Path | None, file_option("The controller's CA, if not a public one.")] = None,
    operator_token_file: Annotated[
        Path, file_option("The operator's bearer token. - is stdin, or a prompt.")
    ] = asking.STDIN,
    passphrase_file: Annotated[
        Path | None, file_option("Encrypts the two keys. - is stdin, or a prompt.")
    ] = None,
    json: Json = False,
) -> None:
    """Make a tenant and its folder, with one context that has every right."""
    pinned = parse_fingerprint(fingerprint)
    controller_ca = read_certificates(ca) if ca else None
    token = asking.secret(operator_token_file, "operator's token")
    passphrase = None
    if passphrase_file:
        passphrase = asking.secret(passphrase_file, "passphrase", twice=True).encode()
    asyncio.run(
        create_tenant(
            tenant,
            name=name,
            controller=controller,
            controller_ca=controller_ca,
            fingerprint=pinned,
            operator_token=checked_token(token, "--operator-token-file"),
            keys=keys,
            passphrase=passphrase,
        )
    )
    show(tenant, json)
    output.warn(f"Move the two keys in {keys} offline, and keep them apart. No server needs them.")


@app.command()
def show(tenant: Tenant, json: Json = False) -> None:
    """Show a tenant's id, hive and contexts, from its folder alone."""
    folder = TenantFolder(tenant)
    file = folder.read_tenant()
    facts = {
        "name": file.name,
        "id": TenantRecord.decode(file.record).id.hex(),
        "fingerprint": file.pinned_manifest().fingerprint.hex(),
        "controllers": file.controllers,
        "contexts": folder.context_names(),
    }
    if json:
        output.as_json(facts)
    else:
        output.fields(facts)
