"""The routes that the operator calls."""

import asyncio

from fastapi import APIRouter

from cardhive.api.sealed import TenantId
from cardhive.controller.service import Controller
from cardhive.protocol.errors import IntegrityError, InvalidInputError
from cardhive.protocol.messages import (
    Archive,
    Archiving,
    CardList,
    Done,
    DraftedKeys,
    HiveStatus,
    NewTenant,
    NewTranscript,
    TenantInfo,
    TenantList,
)
from cardhive.protocol.transcript import Transcript

TRANSCRIPT_PATH = "/v1/transcript"


def routes(controller: Controller) -> APIRouter:
    router = APIRouter(tags=["operator"])

    @router.get("/v1/cards")
    async def list_cards() -> CardList:
        """Every reader and its card. A working card is `ready`."""
        return CardList(cards=controller.pool.cards)

    @router.put(TRANSCRIPT_PATH)
    async def publish(new: NewTranscript) -> Done:
        """Run on a later transcript: use its new cards, retire others, and update the rest."""
        try:
            transcript = await asyncio.to_thread(Transcript.decode, new.transcript)
        except IntegrityError as error:
            raise InvalidInputError(str(error)) from None
        await controller.hive.publish(transcript)
        return Done()

    @router.post("/v1/drafts")
    async def draft() -> DraftedKeys:
        """Have a card draw the hive's next keys. They count only once the custodians sign."""
        return await controller.hive.draft()

    @router.get("/v1/rollout")
    async def rollout() -> HiveStatus:
        """How far the cards and the stored blobs have followed the transcript."""
        return await controller.hive.status()

    @router.get("/v1/tenants")
    async def list_tenants() -> TenantList:
        """The enrolled tenants."""
        return TenantList(tenants=controller.tenants.all())

    @router.post("/v1/tenants", status_code=201)
    async def enrol_tenant(tenant: NewTenant) -> TenantInfo:
        """Let a tenant use the cards."""
        return await controller.tenants.enrol(tenant.name, tenant.record)

    @router.delete("/v1/tenants/{tenant}")
    async def remove_tenant(tenant: TenantId) -> Done:
        """Delete a tenant's contexts and objects, and free its purses."""
        await controller.tenants.remove(bytes.fromhex(tenant))
        return Done()

    @router.post("/v1/audit/archive")
    async def archive(archiving: Archiving) -> Archive:
        """Move old audit records out of the database, into a file of their own."""
        path, checkpoints = await controller.audit.store.archive(archiving.before)
        return Archive(file=str(path) if path else None, checkpoints=checkpoints)

    return router
