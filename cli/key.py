"""`cardhive key …`."""

import base64
import hashlib
from pathlib import Path
from typing import Annotated

import typer

from cardhive.cli import asking, output
from cardhive.cli.options import (
    After,
    Context,
    ExpiresAt,
    Id,
    Json,
    Limit,
    Tenant,
    Yes,
    file_option,
    option,
)
from cardhive.client import BlockingClient, InvalidInputError, Key
from cardhive.client._gateway.replies import KeyList, Signature
from cardhive.client._types import KeyType, KeyUsage, SignatureHash, SignatureScheme
from cardhive.host.files import explaining_os_errors

_STDIN_DESCRIPTOR = 0

app = typer.Typer(name="key")


@app.command()
def create(
    id: Id,
    tenant: Tenant,
    type: Annotated[KeyType, option("The kind of key.")] = "rsa2048",
    usage: Annotated[KeyUsage, option("The one thing that it may do.")] = "sign",
    own_budget: Annotated[
        bool, option("Each signature costs a credit granted to this key alone.", "--own-budget")
    ] = False,
    expires_at: ExpiresAt = None,
    context: Context = "default",
    json: Json = False,
) -> None:
    """Have a card make a key, and show its public half."""
    with BlockingClient(tenant, context=context) as client:
        key = client.generate_key(
            id, type, usage=usage, own_budget=own_budget, expires_at=expires_at
        )
    _show(key, json)


@app.command()
def sign(
    id: Id,
    tenant: Tenant,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="What to hash and sign. - is stdin.")
    ] = None,
    digest: Annotated[str | None, option("Sign this digest instead.", metavar="HEX")] = None,
    hash: Annotated[SignatureHash, option("The hash of the digest.")] = "sha256",
    scheme: Annotated[SignatureScheme, option("The padding.")] = "pkcs1",
    out: Annotated[Path | None, file_option("Write the signature's bytes here.")] = None,
    context: Context = "default",
    json: Json = False,
) -> None:
    """Sign a file or a digest. Without --out, the signature is printed in base64."""
    hashed = _digest(file, digest, hash)
    if out and file and out.resolve() == file.resolve():
        raise InvalidInputError("--out would overwrite the file that is being signed")
    with BlockingClient(tenant, context=context) as client:
        signature = client.sign(id, hashed, scheme=scheme, hash=hash)
    encoded = base64.b64encode(signature).decode()
    try:
        if out:
            with explaining_os_errors("write", out):
                out.write_bytes(signature)
    except InvalidInputError as error:  # It may have cost the key's last credit.
        error.add_note(f"The signature was made, and in base64 is {encoded}")
        raise
    if json or not out:
        output.report(Signature(signature), encoded, json=json)


@app.command()
def show(id: Id, tenant: Tenant, context: Context = "default", json: Json = False) -> None:
    """Show a key's public half. OpenSSL reads the output as PEM."""
    with BlockingClient(tenant, context=context) as client:
        key = client.get_key(id)
    _show(key, json)


@app.command("list")
def list_keys(
    tenant: Tenant,
    after: After = None,
    limit: Limit = 100,
    context: Context = "default",
    json: Json = False,
) -> None:
    """List the keys, in order of id."""
    with BlockingClient(tenant, context=context) as client:
        page = client.list_keys(after=after, limit=limit)
    if json:
        output.as_json(KeyList(page.items, page.next))
    else:
        output.page(["id", "type", "usage"], page.items, page.next)


@app.command()
def delete(
    id: Id, tenant: Tenant, yes: Yes = False, context: Context = "default", json: Json = False
) -> None:
    """Delete a key for good."""
    asking.confirm(f"Delete the key {id!r} for good?", yes=yes)
    with BlockingClient(tenant, context=context) as client:
        client.delete_key(id)
    output.report({"id": id, "deleted": True}, f"Deleted {id}.", json=json)


def _digest(file: Path | None, digest: str | None, hash_name: str) -> bytes:
    if file is not None and digest is None:
        source = _STDIN_DESCRIPTOR if file == asking.STDIN else file
        with explaining_os_errors("read", file), open(source, "rb") as stream:  # noqa: PTH123
            return hashlib.file_digest(stream, hash_name).digest()
    if file is not None or digest is None:
        raise InvalidInputError("give either a file to sign or --digest")
    try:
        return bytes.fromhex(digest)
    except ValueError:
        raise InvalidInputError("--digest is not an even number of hex digits") from None


def _show(key: Key, json: bool) -> None:
    if json:
        output.as_json(key)
        return
    output.details(key, "public_key_pem")
    for line in (key.public_key_pem or "").splitlines():
        output.say(line)
