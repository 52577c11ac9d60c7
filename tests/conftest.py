import pytest

from cardhive.client import Client
from tests.stack import running_stack


@pytest.fixture(scope="session")
async def stack(tmp_path_factory):
    """Shared by all tests. One that stops or breaks things makes its own with running_stack."""
    async with running_stack(tmp_path_factory.mktemp("hive")) as stack:
        yield stack


@pytest.fixture
async def tenant(stack):
    return await stack.new_tenant()


@pytest.fixture
async def client(tenant):
    async with Client(tenant.directory) as client:
        yield client
