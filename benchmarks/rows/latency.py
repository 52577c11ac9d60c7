"""Random arrivals at 80% load, with 5% signatures and a tenant that generates key after key."""

import random

from benchmarks.bench import Bench
from benchmarks.load import Loop, in_parallel, zipf
from benchmarks.report import Report

LOAD = 0.8
SIGNATURE_SHARE = 0.05


async def run(bench: Bench, report: Report) -> None:
    hive, crowd, array = await bench.hive(), await bench.crowd(), bench.array()
    signers, key_maker = crowd.tenants[: bench.plan.signers], await hive.tenants.add()
    await in_parallel((signer.new_key for signer in signers), at_once=2)
    chance = random.Random(0)
    next_signer = zipf(signers, chance)

    async def sign() -> None:
        await next_signer().sign_any()

    async def either() -> None:
        await (sign() if chance.random() < SIGNATURE_SHARE else crowd.verify())

    def new_keys() -> Loop:
        return Loop(key_maker.new_key, 1, background=True)

    peak, saturating = await bench.peak(array), Loop(either, bench.outstanding)
    await hive.measure(array, await bench.window(3, 8, peak), saturating, new_keys())
    rate = LOAD * saturating.rate

    # One period of checkpoints, so that the window holds as many as any other would.
    window = await bench.window(4, 30, peak)
    loops = {
        "verifications": Loop(crowd.verify, per_second=rate * (1 - SIGNATURE_SHARE)),
        "signatures": Loop(sign, per_second=rate * SIGNATURE_SHARE),
        "key generation": new_keys(),
    }
    usage = await hive.measure(array, window, *loops.values())

    title = f"At speed {window.speed:g}, cards {usage.utilisation:.0%} busy"
    table = report.table("latency", title, "Per second", "p50", "p99", "Longest")
    for name, loop in loops.items():
        table.add(name, f"{loop.rate:,.1f}", *loop.latencies.cells)
    cold_calls = loops["verifications"].latencies.p99_ms / 1000 / (await bench.card()).cold.seconds
    report.at_most("Verifications' p99 at 80% load", cold_calls, 2, "{:.2f} cold calls")
