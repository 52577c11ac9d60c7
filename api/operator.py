"""The routes that the operator calls."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cardhive.controller.pool import Pool
from cardhive.controller.service import Controller
from cardhive.protocol.messages import CardList, CardState, NewTenant, TenantInfo, TenantList


class _PoolMetrics(Collector):
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def collect(self) -> Iterator[Metric]:
        states = Counter(card.state for card in self._pool.cards)
        cards = GaugeMetricFamily("cardhive_cards", "Cards, by state.", labels=["state"])
        for state in get_args(CardState):
            cards.add_metric([state], states[state])
        yield cards
        yield GaugeMetricFamily(
            "cardhive_waiting_requests", "Requests that wait for a card.", self._pool.backlog
        )


def routes(controller: Controller) -> APIRouter:
    router = APIRouter(tags=["operator"])

    @router.get("/v1/cards")
    async def list_cards() -> CardList:
        """Every reader and its card. A working card is `ready`."""
        return CardList(cards=controller.pool.cards)

    @router.get("/v1/tenants")
    async def list_tenants() -> TenantList:
        """The enrolled tenants."""
        return TenantList(tenants=await controller.tenants.all())

    @router.post("/v1/tenants", status_code=201)
    async def enrol_tenant(tenant: NewTenant) -> TenantInfo:
        """Let a tenant use the cards."""
        return await controller.tenants.enrol(tenant.name, tenant.record)

    @router.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> PlainTextResponse:
        """Metrics for Prometheus."""
        text = generate_latest(_PoolMetrics(controller.pool))
        return PlainTextResponse(text, media_type=CONTENT_TYPE_LATEST)

    return router
