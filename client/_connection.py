"""Everything that one context of a tenant holds open."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from cardhive.client._names import Names
from cardhive.client._objects import Objects
from cardhive.client._remote import Remote
from cardhive.client._session import Context, Session
from cardhive.client._tenant import ContextFile, TenantFile, TenantFolder
from cardhive.client._turns import turns_at
from cardhive.client._witness import Witness


@dataclass(frozen=True)
class Connection:
    folder: TenantFolder
    tenant: TenantFile
    objects: Objects


@asynccontextmanager
async def open_session(folder: TenantFolder, context: str | ContextFile) -> AsyncIterator[Session]:
    """Sends nothing, so it works while the controller is down."""

    def source(refused: bool) -> ContextFile:
        if isinstance(context, str):
            return folder.read_context(context, staged_first=refused)
        return context

    tenant = await asyncio.to_thread(folder.read_tenant)
    manifest = tenant.pinned_manifest()
    first = Context.of(await asyncio.to_thread(source, False), manifest)
    async with aclosing(await Remote.open(tenant.controllers, tenant.controller_ca)) as remote:
        yield Session(remote, manifest, first, source, folder)


@asynccontextmanager
async def connect(directory: Path, context: str | ContextFile) -> AsyncIterator[Connection]:
    folder = TenantFolder(directory)
    tenant = await asyncio.to_thread(folder.read_tenant)
    async with AsyncExitStack() as stack:
        session = await stack.enter_async_context(open_session(folder, context))
        location = await asyncio.to_thread(folder.witness_location)
        witness = await Witness.open(location)
        stack.push_async_callback(witness.close)
        turns = await asyncio.to_thread(turns_at, location, witness)
        stack.callback(turns.close)
        yield Connection(folder, tenant, Objects(session, witness, turns, Names(tenant.name_key)))
