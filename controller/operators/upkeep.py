"""Keeps a controller up with what operators decide at the others."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from cardhive.controller.operators.history import History
from cardhive.controller.operators.holds import Holds
from cardhive.controller.operators.limits import Limits
from cardhive.protocol.errors import UnavailableError

_POLL_SECONDS = 1.0


@asynccontextmanager
async def upkeep(holds: Holds, limits: Limits, history: History) -> AsyncIterator[None]:
    async def follow() -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            for decisions in (limits, holds):
                # While the database is away, the last decisions stand.
                with suppress(UnavailableError):
                    await decisions.refresh()

    tasks = [asyncio.create_task(follow()), asyncio.create_task(history.run())]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await holds.stop()
