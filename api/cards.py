"""What tenants may ask and say about the cards."""

from fastapi import APIRouter, Request

from cardhive.controller.reports import Reports
from cardhive.controller.service import Controller
from cardhive.protocol.key_messages import Capabilities, CardReport
from cardhive.protocol.keys import WARM_TYPES
from cardhive.protocol.messages import Done

PATHS = ("/v1/capabilities", "/v1/reports")


def routes(controller: Controller) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["tenants"])
    reports = Reports(controller.pool, controller.holds)

    @router.get("/capabilities")
    async def capabilities() -> Capabilities:
        """This controller's cards, and the types of key that they can use."""
        ready = [worker for worker in controller.pool.workers if worker.state == "ready"]
        types = {it.name.lower(): sum(it in card.key_types for card in ready) for it in WARM_TYPES}
        return Capabilities(cards=len(ready), key_types=types)

    @router.post("/reports")
    async def report_card(report: CardReport, request: Request) -> Done:
        """Have a card that gave a wrong result quarantined for a while."""
        await reports.take(request.state.caller, report.card)
        return Done()

    return router
