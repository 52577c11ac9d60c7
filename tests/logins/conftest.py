import pytest

from tests.credits.office import open_office


@pytest.fixture
async def office(stack):
    async with open_office(stack) as office:
        yield office
