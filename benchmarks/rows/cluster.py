"""Two controllers on one PostgreSQL, each with cards of its own, against one of them alone."""

import os
import sys
from contextlib import AsyncExitStack, aclosing
from pathlib import Path

from benchmarks.appliance import Address, Array, Meters, read_meters
from benchmarks.bench import Bench
from benchmarks.hive import Crowd, utilisation
from benchmarks.load import Loop, Window, drive
from benchmarks.peers.postgres import running_postgres
from benchmarks.plan import OUTSTANDING_PER_CARD, REFERENCE
from benchmarks.processes import LOOPBACK, Command, free_port
from benchmarks.report import Report
from benchmarks.tenants import Tenants
from cardhive.client.transport.remote import Remote
from cardhive.controller.cards.links.farm import farm_links
from cardhive.host.files import private_directory
from cardhive.host.http.tokens import read_token
from cardhive.host.tls import local_certificate
from cardhive.provisioning.unattended import provision
from cardhive.simulator.farm import Farm

# Against SQLite, for the database's own process and the trips to it.
_HOST_WORK_PER_REQUEST = 2


async def run(bench: Bench, report: Report) -> None:
    cards, folder = bench.plan.cards_per_controller, bench.folder()
    peak = await bench.peak(Array(REFERENCE, 2 * cards))
    window = await bench.window(2, 10, _HOST_WORK_PER_REQUEST * peak)
    table = report.table("cluster", "Controllers", "Cards", "Per second", "Busy", "Failed", "Speed")
    async with AsyncExitStack() as stack:
        database, _ = await stack.enter_async_context(running_postgres("postgresql"))
        farm = Farm(folder / "farm", 2 * cards, profile=REFERENCE, paced=False)
        await stack.enter_async_context(farm)
        hive = await provision(farm.directory, farm_links(farm.endpoint_file), farm.applet_hash)
        homes = [private_directory(folder / name) for name in ("first", "second")]
        ca = "".join(_ca_of(home) for home in homes)

        async def start(number: int) -> str:
            port, own = free_port(), f"{number * cards}-{(number + 1) * cards - 1}"
            options = ["--data=.", f"--farm={farm.directory}", f"--farm-cards={own}"]
            command = Command(
                [Path(sys.executable).with_name("cardhive"), "serve", f"--port={port}", *options],
                homes[number],
                os.environ | {"CARDHIVE_SERVE_DATABASE": database},
            )
            await stack.enter_async_context(command.serving(port))
            url = f"https://{LOOPBACK}:{port}"
            # It listens before it has tested its cards, and that is no part of the load.
            async with aclosing(await Remote.open(url, ca)) as remote:
                await remote.require_ready()
            return url

        urls = [await start(0)]
        token = read_token(homes[0] / "operator.token")
        address = Address(urls[0], ca, hive.manifest.fingerprint, token, folder)
        tenants = await stack.enter_async_context(Tenants.open(folder / "tenants", address))
        crowd = await Crowd.of(tenants, bench.plan.tenants, OUTSTANDING_PER_CARD * 2 * cards)
        rates = []
        for count in (1, 2):
            if count == 2:
                urls.append(await start(1))
                tenants.spread_over(urls)
            loop = Loop(crowd.verify, OUTSTANDING_PER_CARD * count * cards)
            busy = await _measure(farm, count * cards, loop, window)
            rates.append(loop.rate)
            cells = f"{loop.rate:,.0f}", f"{busy:.1%}", str(len(loop.shed)), f"{window.speed:g}"
            table.add(str(count), str(count * cards), *cells)
    report.at_least("Two controllers against one", rates[1] / rates[0], 1.9, "{:.2f} times")


def _ca_of(home: Path) -> str:
    ca = local_certificate(home, []).ca
    assert ca
    return ca.read_text()


async def _measure(farm: Farm, cards: int, loop: Loop, window: Window) -> float:
    """Returns how busy the cards were."""
    meters: list[Meters] = []

    async def read() -> None:
        meters.append(await read_meters(farm, cards))

    await farm.set_pace(True, speed=window.speed)
    await drive([loop], window, read)
    await farm.set_pace(False)
    return utilisation(meters[0], meters[1], cards, window.speed)
