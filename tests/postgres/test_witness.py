"""The witness's suites, with the witness and the store both on PostgreSQL."""

import pytest

from cardhive.cli.moving import move_witness
from cardhive.client import ConflictError, InvalidInputError
from cardhive.client._witness import Witness
from tests.client.rig import running_rig
from tests.client.test_objects import (  # noqa: F401
    test_a_taken_id_keeps_its_token,
    test_an_id_is_any_text,
)
from tests.client.test_witness import *  # noqa: F403
from tests.logins.test_token_model import *  # noqa: F403

pytestmark = pytest.mark.postgres


@pytest.fixture(scope="module")
async def rig(tmp_path_factory, server):
    async with running_rig(tmp_path_factory.mktemp("rig")) as rig:
        await rig.stack.stop()
        store = rig.stack.database = server.new_database()
        rig.sql = lambda query, *values: server.sql(query.replace("?", "%s"), *values, at=store)
        await rig.stack.start()
        yield rig


@pytest.fixture(scope="module")
def witnesses(server):
    """One database, which all the tenants share."""
    return server.new_database()


@pytest.fixture
async def tenant(stack, witnesses):
    tenant = await stack.new_tenant()
    move_witness(tenant.directory, witnesses.url)
    return tenant


async def test_a_witness_moves_once_and_its_file_says_so(tenant, witnesses):
    with pytest.raises(ConflictError, match="already"):
        move_witness(tenant.directory, witnesses.url)
    for create in (False, True):
        with pytest.raises(InvalidInputError, match="has moved to PostgreSQL"):
            await Witness.open(tenant.directory / "witness.db", create=create)
