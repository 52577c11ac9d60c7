"""Making a tenant and its contexts."""

import asyncio
import secrets
from contextlib import aclosing
from pathlib import Path

from cardhive.client import _input
from cardhive.client._authority import Authority
from cardhive.client._remote import Remote
from cardhive.client._tenant import DEFAULT_CONTEXT, ContextFile, TenantFile, TenantFolder
from cardhive.client._witness import Witness
from cardhive.protocol import crypto
from cardhive.protocol.codes import ALL_RIGHTS, Flag, Purpose, Right
from cardhive.protocol.context import ContextAnswer, ContextTerms, access_hash
from cardhive.protocol.errors import ConflictError
from cardhive.protocol.manifest import Manifest
from cardhive.protocol.messages import (
    HiveInfo,
    IssuedContext,
    NewContext,
    NewTenant,
    TenantInfo,
    TenantList,
)
from cardhive.protocol.transcript import Transcript

_CONTEXT_IDS = 1 << 16


async def create_tenant(
    directory: Path,
    *,
    name: str,
    controller: str,
    controller_ca: str | None,
    fingerprint: bytes,
    operator_token: str,
    keys: Path,
    passphrase: bytes | None = None,
) -> bytes:
    """Make a tenant with one context that has every right, and return the tenant's id.

    The admin and recovery keys go to the folder `keys`. After an interruption, the same call
    goes on with the keys that are there.
    """
    _input.text("a tenant's name", name)
    folder = TenantFolder(directory)
    if folder.tenant_path.exists():
        raise ConflictError(f"{directory} holds a tenant already")
    async with aclosing(await Remote.open(controller, controller_ca)) as remote:
        manifest = (await fetch_transcript(remote, fingerprint)).manifest
        # A wrong operator token is found out before any file is written.
        await remote.call("GET", "/v1/tenants", TenantList, token=operator_token)
        admin = await asyncio.to_thread(_admin_of_new_tenant, keys, manifest, passphrase)
        enrolment = NewTenant(name=name, record=admin.record.encode())
        await remote.call("POST", "/v1/tenants", TenantInfo, enrolment, token=operator_token)
        context = await issue_context(remote, manifest, admin, 0, ALL_RIGHTS, Flag.NONE)
    tenant = TenantFile(
        name=name,
        controllers=[remote.url],
        controller_ca=controller_ca,
        fingerprint=fingerprint,
        manifest=manifest.encoded,
        record=admin.record.encode(),
        name_key=admin.name_key,
    )
    await asyncio.to_thread(folder.write_context, DEFAULT_CONTEXT, context)
    await (await Witness.open(folder.witness_path, create=True)).close()
    await asyncio.to_thread(folder.write_tenant, tenant)
    return admin.record.id


def _admin_of_new_tenant(keys: Path, manifest: Manifest, passphrase: bytes | None) -> Authority:
    admin_path, recovery_path = keys / "admin-key.json", keys / "recovery-key.json"
    if admin_path.exists():
        admin = Authority.read(admin_path, "admin", passphrase)
        manifest.require_fingerprint(admin.fingerprint)
        return admin
    admin, recovery = Authority.found(manifest.fingerprint)
    recovery.write(recovery_path, passphrase)
    admin.write(admin_path, passphrase)
    return admin


async def fetch_transcript(remote: Remote, fingerprint: bytes) -> Transcript:
    info = await remote.call("GET", "/v1/hive", HiveInfo)
    transcript = await asyncio.to_thread(Transcript.decode, info.transcript)
    transcript.manifest.require_fingerprint(fingerprint)
    return transcript


async def issue_context(
    remote: Remote,
    manifest: Manifest,
    admin: Authority,
    generation: int,
    rights: Right,
    flags: Flag,
    context_id: int | None = None,
) -> ContextFile:
    ephemeral, token = crypto.new_key(), secrets.token_urlsafe(32)
    context_id = secrets.randbelow(_CONTEXT_IDS) if context_id is None else context_id
    terms = ContextTerms(context_id, rights, flags, access_hash(token), crypto.point_of(ephemeral))
    order = admin.order(Purpose.CONTEXT_REQUEST, generation, terms.encode())
    issued = await remote.call(
        "POST", "/v1/contexts", IssuedContext, NewContext(order=order.encode())
    )
    key = ContextAnswer.verified(issued.answer, order, manifest).channel_key(ephemeral)
    return ContextFile(
        order=order.encode(), answer=issued.answer, channel_key=key, bearer_token=token
    )
