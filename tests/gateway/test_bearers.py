"""Bearer tokens: their scopes, and their end."""

import time

import pytest

from cardhive.gateway import bearers as bearers_module
from cardhive.gateway.app import gateway_app
from cardhive.gateway.scopes import RouteScopes
from cardhive.host.http.server import listen, serve, url_of
from tests.gateway.caller import ACCEPTED, CODES, calling, running_gateway

# Nothing is sent with them, and their ids are unknown, so only the scope decides on a 403.
NEEDS = {
    "verify": ["POST /v1/tokens/x/verify", "POST /v1/logins"],
    "read": ["GET /v1/tokens", "GET /v1/keys/x", "GET /v1/users", "GET /v1/users/x/recovery-codes"],
    "helpdesk": [f"POST /v1/tokens/x/{it}" for it in ("resync", "unlock", "disable", "enable")],
    "recovery": [f"{it} /v1/users/x/recovery-codes" for it in ("POST", "PUT", "DELETE")],
    "enrol": [
        "POST /v1/tokens",
        "DELETE /v1/tokens/x",
        "DELETE /v1/tokens/x%2Fverify",
        "PATCH /v1/tokens/x",
        "DELETE /v1/users/x",
    ],
    "use-keys": ["POST /v1/keys/x/sign", "POST /v1/modexp", "POST /v1/kms/x/unwrap"],
    "manage-keys": ["POST /v1/keys", "DELETE /v1/keys/x"],
    "metrics": ["GET /metrics"],
    "all": ["GET /v1/bearers", "POST /v1/bearers", "POST /v1/keys/x/export", "GET /v2/tokens"],
}


@pytest.fixture
async def gateway(client, stack, tmp_path):
    async with running_gateway(client, stack.certificate, folder=tmp_path) as gateway:
        yield gateway


async def issue(gateway, name, *scopes, **fields):
    new = {"name": name, "scopes": scopes} | fields
    return (await gateway.call("POST", "/v1/bearers", new)).json(201)["token"]


async def test_each_scope_opens_its_own_routes_and_no_others(gateway):
    for scope in NEEDS:
        token = await issue(gateway, scope, scope)
        for needed, requests in NEEDS.items():
            for request in requests:
                reply = await gateway.call(*request.split(), token=token)
                assert (reply.status != 403) == (scope in (needed, "all")), (scope, request)


async def test_every_route_has_a_scope_of_its_own_kind(client, tmp_path):
    app = gateway_app(client, bearers_module.Bearers(tmp_path))
    routes = RouteScopes(app)
    for path, methods in app.openapi()["paths"].items():
        for method in methods:
            scope = routes.needed_for(method.upper(), path)
            assert (scope == "all") == path.startswith(("/v1/bearers", "/healthz", "/readyz")), path


async def test_a_route_that_names_no_scope_is_closed_to_every_limited_token(
    client, stack, tmp_path
):
    bearers, sock = bearers_module.Bearers(tmp_path), listen("127.0.0.1", 0)
    limited = bearers.create("limited", [scope for scope in NEEDS if scope != "all"]).token
    unlimited = bearers.create("unlimited", ["all"]).token
    app = gateway_app(client, bearers)

    @app.post("/v1/keys/{id}/export")
    async def export(id: str) -> str:
        return id

    async with (
        serve(app, sock, stack.certificate),
        calling(url_of(sock), stack.certificate.ca, unlimited) as gateway,
    ):
        assert (await gateway.call("POST", "/v1/keys/x/export")).json() == "x"
        reply = await gateway.call("POST", "/v1/keys/x/export", token=limited)
        assert reply.problem(403, "forbidden").endswith("scope: all")


async def test_the_scope_is_checked_after_the_token_and_before_the_body_and_the_id(gateway):
    tokens = ["unknown", await issue(gateway, "a", "read"), await issue(gateway, "b", "verify")]
    for body, last in [({"code": 1}, 422), ({"code": "1" * 70_000}, 413), ({"code": "1"}, 404)]:
        replies = [
            await gateway.call("POST", "/v1/tokens/x/verify", body, token=token) for token in tokens
        ]
        assert [reply.status for reply in replies] == [401, 403, last]


async def test_a_refusal_names_the_scope_and_spends_no_code(gateway):
    await gateway.enrol()
    reader, guess = await issue(gateway, "reader", "read"), {"code": CODES[0]}
    reply = await gateway.call("POST", "/v1/tokens/fob/verify", guess, token=reader)
    assert reply.problem(403, "forbidden").endswith("scope: verify")
    assert await gateway.verify(CODES[0]) == ACCEPTED


async def test_a_token_is_stored_as_a_hash_and_ends_when_revoked_or_expired(
    gateway, tmp_path, monkeypatch
):
    soon = int(time.time()) + 600
    tokens = [await issue(gateway, "a", "read"), await issue(gateway, "b", "read", expires_at=soon)]
    listed = await gateway.call("GET", "/v1/bearers")
    assert [it["name"] for it in listed.json()["bearers"]] == ["a", "b", "default"]
    for token in tokens:
        assert token not in listed.text + (tmp_path / "bearers.json").read_text()
        (await gateway.call("GET", "/v1/tokens", token=token)).json()
    (await gateway.call("DELETE", "/v1/bearers/a")).json(204)
    monkeypatch.setattr(bearers_module, "clock", lambda: soon)
    for token in tokens:
        (await gateway.call("GET", "/v1/tokens", token=token)).problem(401, "unauthorized")


@pytest.mark.parametrize(
    "new",
    [{"name": "A b"}, {"name": "default"}, {"scopes": []}, {"scopes": ["x"]}, {"expires_at": 1}],
)
async def test_a_bad_token_is_not_made(gateway, new):
    reply = await gateway.call("POST", "/v1/bearers", {"name": "a", "scopes": ["read"]} | new)
    reply.problem(422, "invalid_input")


async def test_a_damaged_list_refuses_everyone_until_it_is_mended(gateway, tmp_path, monkeypatch):
    monkeypatch.setattr("cardhive.host.http.monitoring.FRESH_SECONDS", 0)
    sound = (path := tmp_path / "bearers.json").read_bytes()
    for damage in (lambda: path.write_bytes(sound[:-20]), path.unlink):
        damage()
        (await gateway.call("GET", "/v1/tokens")).problem(503, "unavailable")
        assert "bearers" in (await gateway.call("GET", "/readyz")).problem(503, "unavailable")
    path.write_bytes(sound)
    await gateway.get("/readyz")
    assert await gateway.get("/v1/tokens") == {"tokens": []}


def test_the_default_token_changes_with_its_file_and_stays_gone_once_replaced(tmp_path):
    bearers = bearers_module.Bearers(tmp_path)
    first = bearers.default_token()
    assert bearers.default_token() == first
    bearers.default_path.unlink()
    assert bearers.default_token() not in (first, None)
    bearers.create("portal", ["verify"])
    bearers.revoke("default")
    assert bearers.default_token() is None
    assert not bearers.default_path.exists()


async def test_a_help_desk_works_through_the_gateway(gateway):
    async def login(password):
        attempt = {"user": "a/b", "password": password}
        return (await gateway.call("POST", "/v1/logins", attempt)).json()

    path = "/v1/users/a%2Fb/recovery-codes"
    await gateway.enrol(user="a/b", pin="12")
    (await gateway.call("POST", "/v1/tokens/fob/disable")).json(204)
    assert (await gateway.get("/v1/tokens?user=a%2Fb"))["tokens"][0]["disabled"]
    assert (await login("12" + CODES[0]))["reason"] == "disabled"
    codes = (await gateway.call("POST", path, {"count": 2})).json(201)["codes"]
    assert (await gateway.call("PUT", path, {"codes": ["31415926"]})).json() == {"added": 1}
    assert await login(codes[1]) == ACCEPTED | {"type": "recovery"}
    assert await gateway.get(path) == {"left": 2}
    (await gateway.call("DELETE", path)).json(204)
    assert await gateway.get(path) == {"left": 0}
    (await gateway.call("POST", "/v1/tokens/fob/enable")).json(204)
    assert await login("12" + CODES[0]) == ACCEPTED | {"token": "fob", "type": "hotp"}


async def test_a_body_with_no_required_field_may_be_left_out(gateway):
    issued = (await gateway.call("POST", "/v1/users/ann/recovery-codes")).json(201)
    assert len(issued["codes"]) == 10
    (await gateway.call("POST", "/v1/keys", {"id": "k", "type": "p256", "usage": "sign"})).json(201)
    bare = (await gateway.call("POST", "/v1/keys/k/attest")).json()
    assert bare.keys() == (await gateway.call("POST", "/v1/keys/k/attest", {})).json().keys()
