"""A shortcut changes nothing that a caller can see."""

from contextlib import AsyncExitStack
from typing import Annotated

import aiohttp
import pytest
from fastapi import APIRouter, Path, Request

from cardhive.host.server import listen, serve, url_of
from cardhive.host.tls import client_context
from cardhive.host.tokens import accepting
from cardhive.host.web import StrictModel, include_busy_router, new_app, require_token
from cardhive.protocol.errors import ConflictError


class Order(StrictModel):
    count: int
    note: str | None = None


def make_app(busy, routed):
    app, router = new_app("Test", "An app for tests."), APIRouter(prefix="/v1")
    require_token(app, "/", accepting("sesame"))

    @router.post("/{name}/orders", status_code=201, response_model_exclude_none=True)
    async def place(
        name: Annotated[str, Path(max_length=5)], order: Order, request: Request
    ) -> Order:
        routed.append("endpoint" in request.scope)
        if name == "taken":
            raise ConflictError("it is taken")
        return Order(count=order.count + len(name))

    if busy:
        include_busy_router(app, router, "place")
    else:
        app.include_router(router)
    return app


@pytest.mark.parametrize(
    ("method", "path", "body", "token", "status"),
    [
        ("POST", "/v1/a%20b/orders", '{"count": 1}', "sesame", 201),
        ("POST", "/v1/taken/orders", '{"count": 1}', "sesame", 409),
        ("POST", "/v1/a/orders", '{"count": 1}', "barley", 401),
        ("POST", "/v1/a/orders", '{"count": "1"}', "sesame", 422),
        ("POST", "/v1/a/orders", '{"count": 1, "more": 2}', "sesame", 422),
        ("POST", "/v1/a/orders", "[]", "sesame", 422),
        ("POST", "/v1/a/orders", '{"count": NaN}', "sesame", 400),
        ("POST", "/v1/lengthy/orders", '{"count": 1}', "sesame", 422),
        ("POST", "/v1/a/orders/", '{"count": 1}', "sesame", 404),
        ("PUT", "/v1/a/orders", '{"count": 1}', "sesame", 405),
    ],
)
async def test_both_ways_give_one_answer(certificate, method, path, body, token, status):
    answers, routed = [], []
    options = {"headers": {"Authorization": f"Bearer {token}"}, "data": body.encode()}
    options["headers"]["Content-Type"] = "application/json"
    options["headers"]["X-Request-ID"] = "the-same"
    for busy in (False, True):
        async with AsyncExitStack() as stack:
            sock = listen("127.0.0.1", 0)
            await stack.enter_async_context(serve(make_app(busy, routed), sock, certificate))
            client = await stack.enter_async_context(aiohttp.ClientSession(url_of(sock)))
            reply = await client.request(
                method, path, ssl=client_context(certificate.ca), **options
            )
            headers = {name: value for name, value in reply.headers.items() if name != "Date"}
            answers.append((reply.status, headers, await reply.read()))
    assert answers[0] == answers[1]
    assert answers[0][0] == status
    assert routed == ([True, False] if status in (201, 409) else [])
