import pytest

from tests.applet.driver import driven_hive


@pytest.fixture(scope="package")
async def hive(tmp_path_factory):
    async with driven_hive(tmp_path_factory.mktemp("cards"), 2) as drivers:
        yield drivers


@pytest.fixture(scope="package")
async def frugal_hive(tmp_path_factory):
    """The least that a card may offer: short APDUs, a small buffer, no RSA key in RAM."""
    directory = tmp_path_factory.mktemp("frugal")
    async with driven_hive(directory, tight=True, transient_rsa=False) as drivers:
        yield drivers


@pytest.fixture
async def card(hive):
    await hive[0].card.connect()
    return hive[0]


@pytest.fixture(params=["reference", "frugal"])
async def any_card(request, hive, frugal_hive):
    driver = hive[0] if request.param == "reference" else frugal_hive[0]
    await driver.card.connect()
    return driver
