"""A way past FastAPI's routing for an app's busiest route. It saves a fifth of a request's CPU."""

from collections.abc import Callable
from typing import Any, get_type_hints

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError

from cardhive.host.bodies import JSON_MEDIA_TYPE


class Shortcut:
    """Calls a route's own function. A request that is wrong in any way is left to FastAPI.

    The function may take the request, its path's parameters and one model, and nothing else.
    """

    def __init__(self, router: APIRouter, name: str) -> None:
        [route] = (it for it in router.routes if isinstance(it, APIRoute) and it.name == name)
        hints = get_type_hints(route.endpoint, include_extras=True)
        self._route = route
        self._reply: TypeAdapter[Any] = TypeAdapter(hints.pop("return"))
        self._takes_request = hints.pop("request", None) is Request
        self._validators: dict[str, Callable[[object], Any]] = {
            parameter: TypeAdapter(hint).validate_python for parameter, hint in hints.items()
        }
        [self._body_name] = hints.keys() - route.path_regex.groupindex.keys()

    async def answer(self, request: Request, path: str, document: object) -> Response | None:
        route = self._route
        match = route.path_regex.match(path)
        if not match or request.method not in (route.methods or ()):
            return None
        given = {**match.groupdict(), self._body_name: document}
        try:
            arguments = {name: self._validators[name](value) for name, value in given.items()}
        except ValidationError:
            return None
        request.scope["route"] = route
        if self._takes_request:
            arguments["request"] = request
        reply = self._reply.dump_json(
            await route.endpoint(**arguments),
            exclude_none=route.response_model_exclude_none,
            exclude_defaults=route.response_model_exclude_defaults,
        )
        return Response(reply, route.status_code or 200, media_type=JSON_MEDIA_TYPE)
