"""Callers that keep a gateway busy through a kill or a rotation, and remember what it promised."""

import asyncio
import itertools
from contextlib import suppress

import aiohttp
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.hotp import HOTP

from tests.gateway.caller import ACCEPTED

CALLERS = 8
CODES_PER_TOKEN = 4
CODES_BEFORE_KILL = 60


def secret_of(id):
    return id.encode().ljust(20, b".")


def code_of(id, counter):
    return HOTP(secret_of(id), 8, SHA1()).generate(counter).decode()


def token_named(id):
    return {"id": id, "type": "hotp", "digits": 8, "secret_hex": secret_of(id).hex()}


class Load:
    def __init__(self, name):
        self._ids = (f"{name}-{number}" for number in itertools.count())
        self._busy = asyncio.Event()
        self._killed = self._finished = False
        self.accepted = {}
        """How many codes each token had accepted, for every enrolment that got its 201."""
        self.enrolling = set()

    async def until_killed(self, gateway, server):
        async with asyncio.timeout(60), asyncio.TaskGroup() as callers:
            for _ in range(CALLERS):
                callers.create_task(self._call(gateway))
            await self._busy.wait()
            self._killed = True
            server.kill()

    async def during(self, gateway, work):
        """Any reply but a success fails the test. Returns the codes accepted during `work`."""
        async with asyncio.timeout(120), asyncio.TaskGroup() as callers:
            for _ in range(CALLERS):
                callers.create_task(self._call(gateway))
            await self._busy.wait()
            before = sum(self.accepted.values())
            await asyncio.to_thread(work)
            self._finished = True
            return sum(self.accepted.values()) - before

    async def _call(self, gateway):
        with suppress(aiohttp.ClientError):
            while not self._killed:
                if self._finished:
                    return
                self.enrolling.add(id := next(self._ids))
                if await self._post(gateway, "/v1/tokens", token_named(id), 201) is None:
                    return
                self.enrolling.remove(id)
                self.accepted[id] = 0
                for counter in range(CODES_PER_TOKEN):
                    guess = {"code": code_of(id, counter)}
                    verdict = await self._post(gateway, f"/v1/tokens/{id}/verify", guess, 200)
                    if verdict is None:
                        return
                    assert verdict == ACCEPTED
                    self.accepted[id] += 1
                    if sum(self.accepted.values()) >= CODES_BEFORE_KILL:
                        self._busy.set()
        assert self._killed

    async def _post(self, gateway, path, body, status):
        reply = await gateway.call("POST", path, body)
        return None if self._killed and reply.status == 503 else reply.json(status)

    async def check(self, gateway):
        for id, count in self.accepted.items():
            for counter in reversed(range(count)):
                verdict = await gateway.verify(code_of(id, counter), id)
                assert verdict.get("reason") in ("replayed", "wrong_code"), (id, counter)
            # The code in flight, at `count`, may have been used up.
            assert await gateway.verify(code_of(id, count + 1), id) == ACCEPTED
        # An enrolment that was cut short either happened, or can be made again.
        for id in self.enrolling:
            assert (await gateway.call("POST", "/v1/tokens", token_named(id))).status in (201, 409)
            assert await gateway.verify(code_of(id, 0), id) == ACCEPTED
