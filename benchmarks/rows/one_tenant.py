"""One tenant has the whole array, against one card with one request at a time."""

from benchmarks.appliance import Array
from benchmarks.bench import Bench
from benchmarks.load import Loop
from benchmarks.plan import PROFILES
from benchmarks.report import Report


async def run(bench: Bench, report: Report) -> None:
    hive, cards = await bench.hive(), bench.plan.cards
    tenant = await hive.tenants.add()
    await tenant.stock(bench.outstanding)
    table = report.table("one_tenant", "Per second", "One card", f"{cards} cards", "Speed")
    for profile in PROFILES:
        array = bench.array(profile)
        alone, together = Loop(tenant.verify_any, 1), Loop(tenant.verify_any, bench.outstanding)
        # At one speed, so that the host's delay weighs the same on both.
        window = await bench.window(2, 6, await bench.peak(array))
        await hive.measure(Array(profile, 1), window, alone)
        await hive.measure(array, window, together)
        table.add(
            profile.upper(), f"{alone.rate:.1f}", f"{together.rate:,.0f}", f"{window.speed:g}"
        )
        name = f"One tenant against one card, {profile.upper()}"
        report.at_least(name, together.rate / alone.rate, cards, "{:.1f} times")
