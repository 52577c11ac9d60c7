"""What operators see. All but the log comes from memory, so looking costs the cards nothing."""

import time
from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Query

from cardhive.controller.operators.history import SAMPLE_SECONDS
from cardhive.controller.operators.log import ID_SIZE
from cardhive.controller.service import Controller
from cardhive.controller.worker import Worker
from cardhive.protocol.credits import Account
from cardhive.protocol.messages import MAX_PAGE, CardList
from cardhive.protocol.operators import LogPage
from cardhive.protocol.overview import (
    AuditStatus,
    CustodianInfo,
    HiveSummary,
    Overview,
    RackCard,
    Samples,
    TenantUse,
    TenantUses,
)
from cardhive.protocol.transcript import Transcript

# The farm's own links, and vpcd's readers, through which the farm can reach PC/SC.
_VIRTUAL_READERS = ("farm:", "Virtual PCD")


def routes(controller: Controller) -> APIRouter:
    router = APIRouter()

    @router.get("/cards")
    async def list_cards() -> CardList:
        """Every reader and its card. A working card is `ready`."""
        return CardList(cards=controller.peers.cards())

    @router.get("/overview")
    async def overview() -> Overview:
        """The rack with its holds, the state of the audit, and the hive's custodians."""
        cards = _rack(controller)
        return Overview(
            now=int(time.time()),
            started=controller.history.started,
            virtual=any((card.reader or "").startswith(_VIRTUAL_READERS) for card in cards),
            hive=_hive(controller.transcript),
            audit=AuditStatus(
                last_checkpoint=max(controller.audit.signed_at.values(), default=None),
                unsigned=sum(card.unsigned for card in cards),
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
        """The tenants, with their limits, and their use and credits at this controller."""
        return TenantUses(tenants=_tenants(controller))

    @router.get("/log")
    async def log(
        before: Annotated[str, Query(pattern=f"^([0-9a-f]{{{2 * ID_SIZE}}})?$")] = "",
        limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 100,
    ) -> LogPage:
        """Who did what, at any controller."""
        return await controller.log.page(bytes.fromhex(before), limit)

    return router


def _rack(controller: Controller) -> list[RackCard]:
    cards = [_card(controller, worker) for worker in controller.pool.workers]
    here, held = {card.id for card in cards}, controller.holds.held
    away = [card_id for card_id in controller.pool.members if card_id not in here]
    return cards + [RackCard(id=it, state="elsewhere", hold=held.get(it)) for it in away]


def _card(controller: Controller, worker: Worker) -> RackCard:
    info = worker.info
    card_id = info.id or b""
    return RackCard(
        **vars(info),
        hold=controller.holds.held.get(card_id),
        load=round(controller.history.loads.get(worker, 0.0), 3),
        warm_contexts=controller.pool.warm_contexts_of(worker),
        faults=worker.faults,
        last_fault=worker.last_fault,
        last_checkpoint=controller.audit.signed_at.get(card_id),
        unsigned=controller.audit.unsigned(card_id),
    )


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
