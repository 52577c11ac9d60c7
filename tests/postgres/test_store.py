"""The store's suite, on PostgreSQL."""

import pytest

from tests.controller.test_store import *  # noqa: F403

pytestmark = pytest.mark.postgres


@pytest.fixture
def location(server):
    return server.new_database()
