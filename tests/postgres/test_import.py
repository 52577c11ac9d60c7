"""Imports that plan against a witness on PostgreSQL."""

import pytest

from tests.importing.conftest import read  # noqa: F401
from tests.importing.test_runs import (  # noqa: F401
    test_a_deleted_token_stays_deleted_unless_asked_for,
    test_namesakes_keep_their_ids_in_any_order,
)
from tests.postgres.test_witness import tenant, witnesses  # noqa: F401

pytestmark = pytest.mark.postgres
