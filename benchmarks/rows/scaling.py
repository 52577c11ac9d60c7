"""Throughput against the number of cards, for work that can be spread and work that cannot."""

from collections import defaultdict

from benchmarks.appliance import Array
from benchmarks.bench import Bench
from benchmarks.hive import running_hive
from benchmarks.load import Loop
from benchmarks.plan import OUTSTANDING_PER_CARD, REFERENCE
from benchmarks.report import Plot, Report

# A signature is real work for the farm's JVM.
_HOST_WORK_PER_SIGNATURE = 2


async def run(bench: Bench, report: Report) -> None:
    card, sizes = await bench.card(), bench.plan.scaling_cards
    table = report.table("scaling", "Cards", "One busy token", "Many tokens", "One signing key")
    lines = defaultdict(list)
    async with running_hive(bench.folder(), Array(REFERENCE, sizes[0])) as hive:
        tenant = await hive.tenants.add()
        token = await tenant.new_token()
        await tenant.stock(OUTSTANDING_PER_CARD * sizes[-1])
        await tenant.new_key()
        for cards in sizes:
            array, outstanding = Array(REFERENCE, cards), OUTSTANDING_PER_CARD * cards
            signatures = _HOST_WORK_PER_SIGNATURE * cards / card.rsa_signature.seconds
            # A token takes its requests one at a time, so any more would only wait in the SDK.
            workloads = (
                (Loop(token.verify, 1), 0.5, 1 / card.warm.seconds),
                (Loop(tenant.verify_any, outstanding), 1, await bench.peak(array)),
                (Loop(tenant.sign_any, 2 * cards), 1.5, signatures),
            )
            cells = []
            for name, (loop, warm_up, host_work) in zip(table.columns[1:], workloads, strict=True):
                window = await bench.window(warm_up, 2, host_work)
                await hive.measure(array, window, loop)
                lines[name.lower()].append((float(cards), loop.rate))
                slowed = f" (speed {window.speed:g})" if window.speed != 1 else ""
                cells.append(f"{loop.rate:,.1f}{slowed}")
            table.add(str(cards), *cells)
    y_label = "requests a second (modelled)"
    report.plots.append(Plot("scaling", f"{REFERENCE.upper()} cards", y_label, lines, "log"))
