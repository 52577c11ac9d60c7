"""The store and the witness are on one server, whose standby is promoted after it fell behind."""

import asyncio
import sqlite3
import time
from contextlib import closing

import pytest

from cardhive.cli import rebuilding
from cardhive.client import ConflictError, UnavailableError
from cardhive.client.folder import TenantFolder
from cardhive.client.witness.database import Witness
from cardhive.controller.audit import journal, recorder
from cardhive.host.db.postgres import lineage
from tests.postgres import test_failover
from tests.postgres.test_failover import office_on
from tests.support.office import insert, pull
from tests.support.otp import SECRET, code

pytestmark = pytest.mark.postgres

pair, stack = test_failover.pair, test_failover.own_stack


@pytest.fixture
async def office(stack, pair):
    office = await office_on(stack, pair)
    async with office.client:
        yield office


async def codes_of(office, name):
    """Gives a function that tries one code of each kind, and returns the kinds that got in."""
    client, now = office.client, int(time.time())
    await office.enrol(f"{name}-hotp", secret=SECRET + name.encode())
    await client.enrol_token(f"{name}-totp", secret=name.encode() + SECRET)
    [recovery] = await client.issue_recovery_codes(name, count=1)
    hotp, totp = code(0, SECRET + name.encode()), code(now // 30, name.encode() + SECRET)

    async def accepted():
        verdicts = {
            "hotp": await client.verify(f"{name}-hotp", hotp),
            "totp": await client.verify(f"{name}-totp", totp, at=now),
            "recovery": await client.login(name, recovery),
        }
        return [kind for kind, verdict in verdicts.items() if verdict.accepted]

    return accepted


@pytest.mark.parametrize("controller", ["stays up", "restarts before", "is down meanwhile"])
async def test_no_code_that_was_spent_in_the_lost_commits_works_again(
    stack, pair, office, controller, monkeypatch
):
    monkeypatch.setattr(recorder, "LAST_FLUSH_SECONDS", 0)
    signed, unsigned, unused = [await codes_of(office, it) for it in ("ann", "bob", "cy")]
    pair.cut_off()
    assert len(await signed()) == 3
    await office.export()  # The cards sign, so the records are in the lost commits too.
    assert len(await unsigned()) == 3
    if controller == "restarts before":
        await stack.restart()
    pair.primary.crash()
    if controller == "is down meanwhile":
        await stack.stop()
    pair.promote()
    if controller == "is down meanwhile":
        await stack.start()

    with pytest.raises(UnavailableError, match="witness rebuild"):
        await signed()
    report = await office.rebuild()
    assert (await signed(), await unsigned()) == ([], [])
    assert report.unseen_at_most == 0
    assert len(await unused()) == 3


@pytest.mark.parametrize("was_synchronous", [False, True])
async def test_the_witness_stays_shut_if_no_card_signed_for_the_lost_uses(
    stack, pair, office, was_synchronous, monkeypatch
):
    monkeypatch.setattr(lineage, "_RECHECK_SECONDS", 0)
    if was_synchronous:
        pair.synchronise()
    spent, unused = [await codes_of(office, it) for it in ("ann", "bob")]
    await office.export()
    pair.cut_off()
    pair.primary.set("synchronous_standby_names", "")
    assert len(await spent()) == 3
    for card in range(2):  # As when the controller's host loses power with the primary.
        await pull(stack, card)
    pair.primary.crash()
    pair.promote()

    for card, cause in enumerate(["silent", "gaps"]):
        await insert(stack, card)
        with pytest.raises(ConflictError, match=f"{cause}.*--accept-gaps"):
            await office.rebuild()
        with pytest.raises(UnavailableError, match="witness rebuild"):
            await spent()
    assert (await office.rebuild(accept_gaps=True)).unseen_at_most >= 3
    assert len(await unused()) == 3
    assert (await office.rebuild()).left_out == []


async def test_a_rebuilds_progress_report_vouches_for_no_standby(stack, pair, monkeypatch):
    pair.synchronise()
    location = TenantFolder((await office_on(stack, pair)).directory).witness_location()
    pair.primary.crash()
    pair.promote()
    reported = asyncio.Event()
    monkeypatch.setattr(rebuilding, "_PROGRESS_SECONDS", 0.01)
    monkeypatch.setattr(rebuilding.output, "warn", lambda _: reported.set())
    progress = asyncio.create_task(rebuilding._show_progress(location))
    try:
        await asyncio.wait_for(reported.wait(), 60)
    finally:
        progress.cancel()
        await asyncio.wait([progress])
    witness = await Witness.open(location, mending=True)
    try:
        assert await witness.database.is_in_doubt()
    finally:
        await witness.close()


async def test_the_journal_drops_old_records_and_its_failure_loses_none(stack, office, monkeypatch):
    async def refuse(*_):
        raise UnavailableError("the disk is full")

    def kept():
        with closing(sqlite3.connect(stack.directory / "controller/audit-journal.db")) as file:
            return [file.execute(f"SELECT * FROM {it}").fetchall() for it in ("audit", "taken")]

    monkeypatch.setattr(journal, "KEPT_SECONDS", -60)
    await office.enrol("t")
    await office.guess(2)
    await office.export()
    assert kept() == [[], []]
    monkeypatch.setattr(journal.Journal, "add", refuse)
    await office.guess(1)
    await office.export()
    report = await office.audit()
    assert (report.uses["verify"], report.unseen_at_most) == (3, 0)


async def test_a_journal_that_is_removed_or_damaged_stops_nothing(stack, office):
    path = stack.directory / "controller/audit-journal.db"
    await office.enrol("t")
    for file in path.parent.glob(f"{path.name}*"):
        file.unlink()
    await office.guess(1)
    await office.export()
    await stack.stop()
    path.write_bytes(b"damage" * 1000)
    await stack.start()
    await office.guess(1)
    report = await office.audit()
    assert (report.uses["verify"], report.unseen_at_most) == (2, 0)
