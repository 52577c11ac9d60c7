import pytest

from tests.gateway.caller import running_gateway


@pytest.fixture
async def gateway(client, stack):
    """The gateway of a new tenant."""
    async with running_gateway(client, stack.certificate) as gateway:
        yield gateway
