"""What operators see. No card is asked, so looking costs the tenants nothing."""

import time
from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Query

from cardhive.api.console.rack import Rack
from cardhive.controller.operators.history import SAMPLE_SECONDS
from cardhive.controller.operators.log import ID_SIZE
from cardhive.controller.service import Controller
from cardhive.protocol.credits import Account
from cardhive.protocol.messages import MAX_PAGE, CardList
from cardhive.protocol.operators import LogPage
from cardhive.protocol.overview import (
    AuditStatus,
    CustodianInfo,
    HiveSummary,
    Overview,
    Samples,
    TenantUse,
    TenantUses,
)
from cardhive.protocol.transcript import Transcript

# The farm's own links, and vpcd's readers, through which the farm can reach PC/SC.
_VIRTUAL_READERS = ("farm:", "Virtual PCD")


def routes(controller: Controller) -> APIRouter:
    router, rack = APIRouter(), Rack(controller)

    @router.get("/cards")
    async def list_cards() -> CardList:
        """Every reader and its card. A working card is `ready`."""
        return CardList(cards=controller.peers.cards())

    @router.get("/overview")
    async def overview() -> Overview:
        """The rack with its holds, the state of the audit, and the hive's custodians."""
        cards = await rack.cards()
        return Overview(
            now=int(time.time()),
            started=controller.history.started,
            virtual=any((card.reader or "").startswith(_VIRTUAL_READERS) for card in cards),
            hive=_hive(controller.transcript),
            audit=AuditStatus(
                last_checkpoint=max(controller.audit.signed_at.values(), default=None),
                unsigned=sum(map(controller.audit.unsigned, controller.pool.ready)),
                unstored=controller.audit.unstored,
                gaps=controller.audit.gaps,
            ),
            cards=cards,
        )

    @router.get("/history")
    async def history(after: Annotated[float, Query(ge=0, allow_inf_nan=False)] = 0) -> Samples:
        """This controller's last 15 minutes, or the part of them after a Unix time."""
        samples = [sample for sample in controller.history.samples if sample.at > after]
        return Samples(seconds=SAMPLE_SECONDS, samples=samples)

    @router.get("/tenants")
    async def list_tenants() -> TenantUses:
        """The tenants, with their limits and credits, and their use of this controller."""
        return TenantUses(tenants=_tenants(controller))

    @router.get("/log")
    async def log(
        before: Annotated[str, Query(pattern=f"^([0-9a-f]{{{2 * ID_SIZE}}})?$")] = "",
        limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 100,
    ) -> LogPage:
        """Who did what, at any controller."""
        return await controller.log.page(bytes.fromhex(before), limit)

    return router


def _hive(transcript: Transcript) -> HiveSummary:
    return HiveSummary(
        fingerprint=transcript.manifest.fingerprint,
        quorum=transcript.manifest.quorum,
        custodians=[
            CustodianInfo(name=it.name, signing_key=it.signing_key) for it in transcript.custodians
        ],
        key_version=transcript.manifest.key_version,
        rotating=transcript.manifest.rotating,
    )


def _tenants(controller: Controller) -> list[TenantUse]:
    credits, history = controller.credits, controller.history
    balances: Counter[bytes] = Counter()
    for account in credits.ledger.accounts:
        balances[account.tenant] += credits.ledger.balance(account)
    for peer in controller.peers.present.values():
        for account, reported in peer.balances.items():
            balances[account.tenant] += reported
    tenants = []
    for tenant in controller.tenants.all():
        limit, balance = controller.limits.of(tenant.id), balances.get(tenant.id)
        low_mark = credits.books.low_mark(Account(tenant.id, tenant.generation))
        tenants.append(
            TenantUse(
                **vars(tenant),
                suspended=limit.suspended,
                limit_per_second=limit.per_second,
                per_second=round(history.rates.get(tenant.id, 0.0), 1),
                answered=history.answered[tenant.id],
                refused=history.refused[tenant.id],
                credits=balance,
                credits_low=balance is not None and balance <= low_mark,
            )
        )
    return tenants
