import pytest

from tests.postgres.server import running_server


@pytest.fixture(scope="session")
def server():
    with running_server() as server:
        yield server


@pytest.fixture
def location(server):
    return server.new_database()
