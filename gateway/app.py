"""The gateway's app, and who may call it."""

from collections.abc import Sequence

from fastapi import FastAPI

from cardhive.client import Client
from cardhive.client.keys.files import MAX_KEY_FILE_BYTES
from cardhive.gateway.addresses import Network
from cardhive.gateway.bearers import Bearers
from cardhive.gateway.invite.site import add_invitation_pages
from cardhive.gateway.monitoring import monitor_gateway
from cardhive.gateway.paths import RawPaths
from cardhive.gateway.request_events import RequestEvents
from cardhive.gateway.routes import (
    access,
    credits,
    events,
    invitations,
    key_uses,
    keys,
    kms,
    modexp,
    privacyidea,
    tokens,
    users,
)
from cardhive.gateway.scopes import RouteScopes, within_scopes
from cardhive.host.http.app import allow_large_body, new_app, require_token

_MAX_BATCH_BYTES = 2 * 1024 * 1024


def gateway_app(
    client: Client,
    bearers: Bearers,
    privacyidea_callers: Sequence[Network] = (),
    public_url: str | None = None,
) -> FastAPI:
    """Callers have the rights of the open `client`'s context, as far as their scopes go."""
    app = new_app(
        "cardhive gateway",
        "Verifies one-time passwords and uses keys inside a hive of Java Cards. "
        "Bytes are base64, unless a name ends in `_hex`. Replies leave out fields with no value.",
    )
    routes = RouteScopes(app)
    app.add_middleware(RequestEvents, client=client, routes=routes)
    app.add_middleware(RawPaths)
    require_token(app, "/", within_scopes(routes, bearers))
    # Routes are tried in order, so the busiest comes first.
    app.include_router(tokens.routes(client))
    for router in (*key_uses.routes(client), keys.routes(client), modexp.routes(client)):
        app.include_router(router)
    for path in ("/v1/batch", "/v1/modexp", "/v1/modexp/many", "/v1/invitations"):
        allow_large_body(app, path, _MAX_BATCH_BYTES)
    allow_large_body(app, "/v1/keys", 2 * MAX_KEY_FILE_BYTES)
    app.include_router(kms.evaluation_routes(client))
    app.include_router(kms.routes(client))
    app.include_router(credits.routes(client))
    app.include_router(users.login_routes(client))
    app.include_router(users.routes(client))
    for router in invitations.routes(client, public_url):
        app.include_router(router)
    add_invitation_pages(app, client)
    app.include_router(events.routes(client))
    app.include_router(access.routes(client, bearers))
    if privacyidea_callers:
        require_token(app, privacyidea.PREFIX, None)
        app.include_router(privacyidea.routes(client, privacyidea_callers))
    monitor_gateway(app, client, bearers)
    return app
