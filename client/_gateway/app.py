"""The gateway's app, and who may call it."""

from fastapi import FastAPI

from cardhive.client import Client
from cardhive.client._gateway import credits, keys, tokens
from cardhive.client._gateway.monitoring import monitor_gateway
from cardhive.client._gateway.paths import RawPaths
from cardhive.host.tokens import accepting
from cardhive.host.web import include_busy_router, new_app, require_token


def gateway_app(client: Client, token: str) -> FastAPI:
    """Whoever sends `token` has the rights of the open `client`'s context."""
    app = new_app(
        "cardhive gateway",
        "Verifies one-time passwords and signs digests inside a hive of Java Cards. "
        "Bytes are base64, unless a name ends in `_hex`. Replies leave out fields with no value.",
    )
    app.add_middleware(RawPaths)
    require_token(app, "/", accepting(token))
    include_busy_router(app, tokens.routes(client), "verify")
    app.include_router(keys.routes(client))
    app.include_router(credits.routes(client))
    monitor_gateway(app, client)
    return app
