"""Real standbys are promoted."""

import asyncio
from collections import Counter
from contextlib import suppress
from urllib.parse import quote

import pytest

from cardhive.client import Client, OverloadedError, UnavailableError
from cardhive.client.admin import rebuild
from cardhive.client.admin.witness_move import move_witness
from cardhive.client.folder import TenantFolder
from cardhive.controller.cards.links.farm import farm_links
from cardhive.host.db.location import Postgres
from cardhive.host.db.postgres import lineage
from cardhive.host.db.postgres.connecting import connect
from cardhive.host.db.postgres.notifications import listen
from cardhive.host.db.postgres.pool import ConnectionPool
from cardhive.provisioning.unattended import provision
from cardhive.simulator.farm import Farm
from tests.postgres.server import running_server
from tests.postgres.test_database import opened, select
from tests.support import exports
from tests.support.office import Office
from tests.support.otp import code
from tests.support.stack import Stack, running_stack

pytestmark = pytest.mark.postgres

heir = exports.heir

CURE = {"cure_for_loss": "mend it"}


class Pair:
    def __init__(self, primary, standby):
        self.primary, self.standby = primary, standby
        hosts = ",".join(quote(str(it.folder), safe="") for it in (primary, standby))
        self.location = Postgres(f"postgresql://hive:{primary.password}@{hosts}/postgres")

    def synchronise(self):
        self.primary.set("synchronous_standby_names", "*")
        self.primary.await_true("SELECT sync_state = 'sync' FROM pg_stat_replication")

    def catch_up(self):
        [(end,)] = self.primary.sql("SELECT pg_current_wal_lsn()::text")
        self.standby.await_true("SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn", end)

    def cut_off(self):
        self.catch_up()
        self.standby.set("primary_conninfo", "")
        self.primary.await_true("SELECT count(*) = 0 FROM pg_stat_replication")

    def demote(self):
        self.primary.set("default_transaction_read_only", "on")

    def promote(self):
        assert self.standby.sql("SELECT pg_promote(true, 120)") == [(True,)]


@pytest.fixture
def pair():
    with running_server() as primary, running_server(primary) as standby:
        yield Pair(primary, standby)


@pytest.fixture(scope="module")
async def stack(tmp_path_factory):
    async with running_stack(tmp_path_factory.mktemp("failover"), cards=2) as stack:
        yield stack


@pytest.fixture
async def own_stack(tmp_path, pair):
    """Its store is on the pair. Cards that had served another store would show a gap."""
    async with Farm(tmp_path / "cards", 2) as farm:
        links = farm_links(farm.endpoint_file)
        stack = Stack(tmp_path, farm, await provision(tmp_path / "cards", links, farm.applet_hash))
        stack.database = pair.location
        await stack.start()
        try:
            yield stack
        finally:
            await stack.stop()


async def office_on(stack, pair):
    tenant = await stack.new_tenant()
    move_witness(TenantFolder(tenant.directory), pair.location.url)
    return Office(stack, tenant)


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def test_store_and_witness_follow_a_standby_that_is_promoted_under_load(own_stack, pair):
    accepted, rounds, names, going = Counter(), Counter(), ["a", "b", "c"], True

    async def try_code(client, name, counter):
        while True:
            with suppress(UnavailableError, OverloadedError):
                verdict = await client.verify(name, code(counter))
                accepted[name, counter] += verdict.accepted
                return
            await asyncio.sleep(0.05)

    async def use(name):
        while going:
            await asyncio.gather(*(try_code(it, name, rounds[name]) for it in clients))
            rounds[name] += 1

    async def more_rounds():
        target = max(rounds.values(), default=0) + 4
        await until(lambda: all(rounds[name] >= target for name in names))

    pair.synchronise()
    office = await office_on(own_stack, pair)
    async with office.client, Client(office.directory) as second:
        clients = office.client, second
        await office.enrol(*names)
        async with asyncio.TaskGroup() as tasks:
            for name in names:
                tasks.create_task(use(name))
            await more_rounds()
            await asyncio.to_thread(pair.demote)
            await asyncio.to_thread(pair.promote)
            await more_rounds()
            going = False
        for name, counter in list(accepted):
            await try_code(second, name, counter)
        assert max(accepted.values()) == 1
        for name in names:  # These rounds began after the promotion.
            assert any(accepted[name, rounds[name] - back] for back in (1, 2, 3))
    assert pair.primary.sql("SHOW transaction_read_only") == [("on",)]


async def test_a_witness_that_missed_a_code_serves_nobody_until_it_is_rebuilt(stack, pair):
    office = await office_on(stack, pair)
    async with office.client as client:
        await office.enrol("t")
        pair.cut_off()
        assert (await client.verify("t", code(0))).accepted
        pair.demote()
        pair.promote()
        with pytest.raises(UnavailableError, match="witness rebuild"):
            await client.verify("t", code(0))
        with pytest.raises(UnavailableError, match="witness rebuild"):
            async with Client(office.directory):
                pass
        await office.rebuild()
        assert not (await client.verify("t", code(0))).accepted
        assert (await client.verify("t", code(1))).accepted


async def test_a_standby_that_has_only_the_move_is_not_believed(stack, pair):
    office = await office_on(stack, pair)
    pair.cut_off()
    async with office.client:
        await office.enrol("t")
    pair.primary.crash()
    pair.promote()
    with pytest.raises(UnavailableError, match="witness rebuild"):
        async with Client(office.directory):
            pass


async def test_a_rebuild_vouches_for_no_standby_that_is_promoted_meanwhile(
    stack, pair, heir, monkeypatch
):
    async def overtaken(*arguments):
        report = await rebuilding(*arguments)
        pair.cut_off()
        assert heir.tokens(await heir.export(office))["t"].counter == 1
        assert (await client.verify("t", code(1))).reason == "disabled"
        pair.demote()
        pair.promote()
        return report

    office, rebuilding = await office_on(stack, pair), rebuild._rebuild
    async with office.client as client:
        await office.enrol("t", exportable=True)
        assert await client.verify("t", code(0))
        with monkeypatch.context() as patch, pytest.raises(UnavailableError, match="meanwhile"):
            patch.setattr(rebuild, "_rebuild", overtaken)
            await office.rebuild()
        with pytest.raises(UnavailableError, match="witness rebuild"):
            await client.verify("t", code(1))
        await office.rebuild()
        assert (await client.verify("t", code(1))).reason == "disabled"


async def test_an_asynchronous_standby_that_has_every_row_is_followed_by_all(pair, monkeypatch):
    rung = asyncio.Event()
    listener = asyncio.create_task(listen(pair.location, "bell", rung.set))
    try:
        await rung.wait()
        async with opened(pair.location, **CURE) as db:
            await db.change("INSERT INTO item (id) VALUES (1)")
            async with db.locks("turns", 1).hold("thing"):
                pair.catch_up()
                pair.demote()
                with pytest.raises(UnavailableError):
                    await db.lookup("SELECT 1")
                with monkeypatch.context() as patch:
                    patch.setenv("PGTARGETSESSIONATTRS", "any")
                    with pytest.raises(UnavailableError) as refusal:
                        connect(pair.location, 1)
                    assert "target_session_attrs chose" in refusal.value.cause
                pair.promote()
                await db.change("INSERT INTO item (id) VALUES (2)")
                assert await select(db, "SELECT id FROM item ORDER BY id") == [(1,), (2,)]
                for sign in (
                    "SELECT count(*) > 0 FROM pg_locks WHERE locktype = 'advisory'",
                    "SELECT count(*) > 0 FROM pg_stat_activity WHERE query LIKE 'LISTEN%'",
                ):
                    await asyncio.to_thread(pair.standby.await_true, sign)
    finally:
        listener.cancel()
        await asyncio.wait([listener])

    pair.primary.set("default_transaction_read_only", "off")
    async with opened(pair.location, **CURE) as db:
        with pytest.raises(UnavailableError, match="former primary"):
            await db.lookup("SELECT 1")


@pytest.mark.parametrize("synchronous", [True, False])
async def test_after_a_crash_only_a_synchronous_standby_is_believed(pair, synchronous):
    if synchronous:
        pair.synchronise()
    async with opened(pair.location, **CURE) as db, opened(pair.location) as store:
        await db.change("INSERT INTO item (id) VALUES (1)")
        pair.catch_up()
        pair.primary.crash()
        pair.promote()
        assert await store.lookup("SELECT id FROM item") == (1,)
        if not synchronous:
            with pytest.raises(UnavailableError, match="missed commits: mend it"):
                await db.lookup("SELECT id FROM item")
            await store.declare_whole(await store.timeline())
        assert await db.lookup("SELECT id FROM item") == (1,)


@pytest.mark.parametrize("crashes", [False, True])
async def test_a_standby_that_was_no_longer_waited_for_is_not_believed(pair, crashes, monkeypatch):
    monkeypatch.setattr(lineage, "_RECHECK_SECONDS", -1)
    pair.synchronise()
    async with opened(pair.location, **CURE) as db:
        await db.change("INSERT INTO item (id) VALUES (1)")
        pair.cut_off()
        pair.primary.set("synchronous_standby_names", "")
        await db.change("UPDATE item SET note = 'spent'")
        while await db.lookup("SELECT waited FROM lineage") != (False,):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        (pair.primary.crash if crashes else pair.demote)()
        pair.promote()
        with pytest.raises(UnavailableError, match="missed commits"):
            await db.lookup("SELECT note FROM item")
    async with opened(pair.location, **CURE) as db:
        with pytest.raises(UnavailableError, match="missed commits"):
            await db.lookup("SELECT note FROM item")


async def test_a_call_that_never_ends_gives_its_thread_back(location):
    """So does a commit that waits for a standby which has been promoted."""
    pool = ConnectionPool(lambda: connect(location, 1), 1)
    try:
        await pool.run(lambda _: None)
        with pytest.raises(UnavailableError, match="no answer"):
            await pool.run(lambda it: it.execute("SELECT pg_sleep(3600)"), 0.2)
        assert await pool.run(lambda it: it.execute("SELECT 1").fetchone(), 120) == (1,)
    finally:
        await pool.close()


def test_the_environment_chooses_the_kind_of_server_unless_the_url_does(location, monkeypatch):
    monkeypatch.setenv("PGTARGETSESSIONATTRS", "standby")
    with pytest.raises(UnavailableError) as refusal:
        connect(location, 1)
    assert "not in hot standby" in refusal.value.cause
    connect(Postgres(f"{location.url}?target_session_attrs=primary"), 1).close()
