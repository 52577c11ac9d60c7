import asyncio

import pytest

from tests.client.rig import running_rig


@pytest.fixture(scope="package")
async def rig(tmp_path_factory):
    async with running_rig(tmp_path_factory.mktemp("console"), cards=3) as rig:
        yield rig


@pytest.fixture
async def stack(rig):
    """Each test leaves every card ready, and no guess counted."""
    yield rig.stack
    rig.sql("DELETE FROM holds")
    rig.sql("DELETE FROM login_attempts")
    await rig.stack.controller.holds.refresh()
    await until(lambda: len(rig.stack.controller.pool.ready) == 3)


async def until(condition):
    for _ in range(3000):
        if condition():
            return
        await asyncio.sleep(0.01)
    pytest.fail("it never happened")


def state_of(stack, card_id):
    return next(card.state for card in stack.controller.pool.cards if card.id == card_id)
