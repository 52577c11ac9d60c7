"""The controller's app, and who may call which part of it."""

from fastapi import FastAPI

from cardhive.api import cards, operator, oversight, sealed
from cardhive.api.console.site import add_console
from cardhive.api.monitoring import monitor_controller
from cardhive.controller.service import Controller
from cardhive.host.tokens import accepting
from cardhive.host.web import allow_large_body, include_busy_router, new_app, require_token
from cardhive.protocol.messages import HiveInfo
from cardhive.protocol.transcript import MAX_TRANSCRIPT_BYTES


def controller_app(controller: Controller, operator_token: str) -> FastAPI:
    app = new_app(
        "cardhive controller",
        "Carries sealed requests to the cards, and stores what they seal. "
        "Applications use the gateway or the SDK, not this API.",
    )
    # A route that is not named here is the operator's.
    require_token(app, "/", accepting(operator_token))
    for path in (*sealed.PATHS_FOR_CONTEXTS, *oversight.PATHS_FOR_CONTEXTS, *cards.PATHS):
        require_token(app, path, controller.contexts.authenticate)
    for path in ("/v1/hive", *sealed.PATHS_FOR_ORDERS, *oversight.PATHS_FOR_ORDERS):
        require_token(app, path, None)
    allow_large_body(app, operator.TRANSCRIPT_PATH, 2 * MAX_TRANSCRIPT_BYTES)
    include_busy_router(app, sealed.routes(controller), "submit")
    app.include_router(cards.routes(controller))
    app.include_router(oversight.routes(controller))
    app.include_router(operator.routes(controller))
    add_console(app, controller, operator_token)

    @app.get("/v1/hive")
    async def hive() -> HiveInfo:
        """The hive's transcript. Check it against the fingerprint that you pinned."""
        await controller.pool.settled.wait()
        return HiveInfo(transcript=controller.transcript.encode())

    monitor_controller(app, controller)
    return app
