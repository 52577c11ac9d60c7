"""Schemathesis against every route of one server.

Generated requests alone rarely get past a 404 or a signature. So a test also gives sound requests,
which are sent as they are, with a field bent, and crossed with the generated ones.
"""

import asyncio
import base64
import json
import os
import random
from collections import Counter
from contextlib import contextmanager, suppress
from unittest import mock
from urllib.parse import quote

import hypothesis
import requests
import schemathesis
from fastapi import APIRouter
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode

SEED = int(os.environ.get("FUZZ_SEED", "1"))
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "4"))
"""For each route, of the requests that its schema allows, and again of those that it does not."""

_NUMBERS = [-1, 0, 1, 255, 256, 65_536, 2**31, 2**32 - 1, 2**32, 2**63 - 1, 2**63, 2**64 - 1]
_TEXTS = ["", " ", "\0", "\n", "%", "/", "'", "²", "٣" * 6, "ß" * 255, "\U0010ffff", "0" * 5000]


@contextmanager
def hidden_routes_described():
    """An app that is made meanwhile leaves no route out of its OpenAPI document."""

    def describing(method):
        return lambda *given, **named: method(*given, **named | {"include_in_schema": True})

    names = ("__init__", "include_router")
    with mock.patch.multiple(APIRouter, **{it: describing(getattr(APIRouter, it)) for it in names}):
        yield


def generated_cases(operation):
    cases = []
    for mode in GenerationMode:

        @hypothesis.seed(SEED)
        @hypothesis.settings(
            max_examples=EXAMPLES,
            database=None,
            deadline=None,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(operation.as_strategy(mode))
        def collect(case):
            cases.append(case)

        with suppress(Unsatisfiable):  # A route with no input has none that is wrong.
            collect()
    return cases


def bent(value, chance):
    """A value of the same type, near to this one or at a limit."""
    match value:
        case bool():
            return not value
        case int():
            return chance.choice(_NUMBERS)
        case bytes():
            at = chance.randrange(len(value) + 1)
            changed = value[:at] + chance.randbytes(1) + value[at + 1 :]
            filled = bytes([chance.choice([0, 0xFF])]) * len(value)
            return chance.choice([changed, changed, changed, filled, value[:at], value * 2])
        case str():
            at, odd = chance.randrange(len(value) + 1), chance.choice(_TEXTS)
            changed = value[:at] + chance.choice("01af") + value[at + 1 :]
            return chance.choice([odd, value[:at] + odd + value[at:], value[:at], changed])
        case [first, *rest]:
            return chance.choice([[], rest, value * 3, *[[bent(first, chance), *rest]] * 3])
        case dict() if value:
            name = chance.choice(list(value))
            return value | {name: bent(value[name], chance)}
    return value


class Fuzzer:
    """`ids` maps a piece of a path, such as `keys/{id}`, to something that exists.

    `sound` maps a route to the fields of requests that work, wherever in a request each belongs.
    A function in the place of the fields is called for each request. `odd` is alike, but for
    requests that may be refused. `is_due` tells a status of 500 or more that is the right answer.
    """

    def __init__(self, url, ca, ids, sound, headers_for, odd=None, is_due=lambda _: False):
        self._url, self._ca, self._odd, self._is_due = url, ca, odd or {}, is_due
        self._ids, self._sound, self._headers_for = ids, sound, headers_for
        self._session = requests.Session()
        self._session.trust_env = False  # No proxy may carry these requests off loopback.
        self.statuses, self.faults = {}, []

    async def document(self):
        url = f"{self._url}/openapi.json"
        return (await asyncio.to_thread(self._session.get, url, verify=self._ca)).json()

    async def run(self, document):
        """Fails on a server's error, and on a route whose own code was never reached."""
        schema = schemathesis.openapi.from_dict(document)
        operations = [each.ok() for each in schema.get_all_operations()]
        with self._session:
            for operation in sorted(operations, key=lambda it: it.method.upper() == "DELETE"):
                await self._try_route(operation)
        assert not self.faults, "\n".join(self.faults)
        assert self._sound.keys() <= self.statuses.keys()

    async def _try_route(self, operation):
        route, chance = operation.label, random.Random(f"{SEED} {operation.label}")
        self.statuses[route] = Counter()
        ids = {
            piece.partition("{")[2].rstrip("}"): value
            for piece, value in self._ids.items()
            if piece in operation.path
        }
        starts = self._sound.get(route, [{}])

        def sound(start):
            return ids | (start() if callable(start) else start)

        for start in starts:
            reply = await self._send(_case_of(operation, sound(start)))
            is_refused = route in self._sound and reply.status_code >= 400
            if is_refused or reply.status_code in (401, 403, 404):
                self.faults.append(f"{route} needs an id or a sound request: {reply.text}")
        for start in self._odd.get(route, []) * EXAMPLES:
            await self._send(_case_of(operation, sound(start)))
        for start in starts * max(EXAMPLES, 2 * EXAMPLES // len(starts)):
            if fields := sound(start):
                await self._send(_case_of(operation, bent(fields, chance)))
        for case in await asyncio.to_thread(generated_cases, operation):
            await self._send(case)
            fields, drawn = sound(chance.choice(starts)), dict(case.query or {})
            drawn |= case.body if isinstance(case.body, dict) else {}
            if fields and drawn:
                some = chance.sample(list(drawn.items()), chance.choice([1, 1, len(drawn)]))
                await self._send(_case_of(operation, fields | dict(some)))

    async def _send(self, case):
        route = case.operation.label
        reply = await asyncio.to_thread(
            case.call,
            self._url,
            self._session,
            await self._headers_for(case.operation),
            verify=self._ca,
            timeout=120,
            allow_redirects=False,
        )
        self._session.cookies.clear()
        self.statuses[route][reply.status_code] += 1
        if reply.status_code >= 500 and not self._is_due(reply):
            sent = f"{reply.request.url} {reply.request.body!r}"
            self.faults.append(f"{route}: {reply.text} for {sent:.1500}")
        return reply


def _case_of(operation, fields):
    body = json.loads(json.dumps(fields, default=lambda it: base64.b64encode(it).decode()))
    path = {it.name: quote(body.pop(it.name, "x"), safe="") for it in operation.path_parameters}
    query = {it.name: body.pop(it.name) for it in operation.query if it.name in body}
    content = {"body": body, "media_type": "application/json"} if operation.body else {}
    return operation.Case(path_parameters=path, query=query, **content)
