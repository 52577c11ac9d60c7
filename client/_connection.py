"""Everything that one context of a tenant holds open."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from cardhive.client._names import Names
from cardhive.client._objects import Objects
from cardhive.client._remote import Remote
from cardhive.client._session import Context, Session
from cardhive.client._tenant import TenantFile, TenantFolder
from cardhive.client._turns import Turns
from cardhive.client._witness import Witness


@dataclass(frozen=True)
class Connection:
    tenant: TenantFile
    objects: Objects


@asynccontextmanager
async def connect(directory: Path, context_name: str) -> AsyncIterator[Connection]:
    """Sends nothing, so it works while the controller is down."""
    folder = TenantFolder(directory)
    tenant = await asyncio.to_thread(folder.read_tenant)
    manifest = tenant.pinned_manifest()
    context = Context.of(await asyncio.to_thread(folder.read_context, context_name), manifest)
    async with AsyncExitStack() as stack:
        witness = await Witness.open(folder.witness_path)
        stack.push_async_callback(witness.close)
        turns = await asyncio.to_thread(Turns, folder.witness_path.with_suffix(".lock"))
        stack.callback(turns.close)
        remote = await Remote.open(tenant.controllers[0], tenant.controller_ca)
        stack.push_async_callback(remote.aclose)
        session = Session(remote, manifest, folder, context_name, context)
        yield Connection(tenant, Objects(session, witness, turns, Names(tenant.name_key)))
