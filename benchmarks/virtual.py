"""The scheduler's targets, on a virtual clock: `python -m benchmarks.virtual --help`.

The times are modelled. The host, the network, credits and checkpoints cost nothing here.
"""

import argparse
import time
from dataclasses import astuple, dataclass, fields, replace

from rich.console import Console
from rich.table import Column, Table

from benchmarks.virtual_array import Costs, Result, Workload, simulate
from cardhive.controller.scheduler import Policy
from cardhive.controller.scheduler.policy import CARDS_PER_SLOW_JOB, DEFAULT_POLICY, MAX_BATCH

# Verifications take the longest that the applet aims for. The RSA-2048 times are rough estimates.
J3R180 = Costs(30, 62, 30, signature_ms=175, key_load_ms=230, key_generation_ms=5200)
CJ2A081 = Costs(37, 133, 62, signature_ms=600, key_load_ms=400, key_generation_ms=24200)

ONE_TENANT = Workload(outstanding_per_card=4)
MANY_TENANTS = Workload(outstanding_per_card=4, tenants=1000)
POLICIES = {
    "neither": Policy(affinity=False, max_batch=1),
    "affinity": Policy(max_batch=1),
    "batching": Policy(affinity=False),
    "both": Policy(),
}


@dataclass(frozen=True, kw_only=True)
class Setup:
    """An array to measure. `other_card` makes up half of the mixed array."""

    card: Costs = J3R180
    other_card: Costs = CJ2A081
    cards: int = 45
    large_cards: int = 1000
    slots: int = 5
    seconds: float = 60
    seed: int = 0

    def run(
        self, workload: Workload, cards: list[Costs] | None = None, policy: Policy = DEFAULT_POLICY
    ) -> Result:
        cards = [self.card] * self.cards if cards is None else cards
        return simulate(
            cards, workload, slots=self.slots, policy=policy, seconds=self.seconds, seed=self.seed
        )


@dataclass(frozen=True)
class Target:
    name: str
    measured: float
    bound: float
    unit: str
    at_most: bool = False

    @property
    def met(self) -> bool:
        return self.measured <= self.bound if self.at_most else self.measured >= self.bound


@dataclass(frozen=True)
class Report:
    runs: dict[str, Result]
    policies: dict[str, Result]
    """Many tenants at saturation, under each of `POLICIES`."""
    targets: list[Target]
    cpu_microseconds: dict[int, float]
    """Per request, by the number of cards. It includes the simulation, and alone is not seeded."""


def under_load(setup: Setup, key_generations: int) -> Result:
    """Open-loop arrivals, 5% of them signatures, at 80% of what the same mix reaches saturated."""
    mix = replace(MANY_TENANTS, signature_share=0.05, key_generations=key_generations)
    per_second = 0.8 * setup.run(mix).per_second
    return setup.run(replace(mix, outstanding_per_card=0, per_second=per_second))


def under_flood(setup: Setup) -> Result:
    """One tenant sends three times the array's peak, and the others half of its cold capacity."""
    card = setup.card
    peak = 1000 * setup.cards / (card.request_ms + card.apdu_ms / MAX_BATCH)
    others = 0.5 * 1000 * setup.cards / card.cold_call_ms
    return setup.run(Workload(per_second=others, tenants=1000, flood_per_second=3 * peak))


def measure(setup: Setup) -> Report:
    policies = {name: setup.run(MANY_TENANTS, policy=policy) for name, policy in POLICIES.items()}
    many = policies["both"]
    runs = {"many tenants": many}
    targets = [
        Target("utilisation, saturated", 100 * many.utilisation, 98, "%"),
        Target("slot hits, 4 outstanding per card", 100 * many.slot_hits, 60, "%"),
    ]

    for name, card in (("one tenant", setup.card), ("one tenant, other card", setup.other_card)):
        runs[name] = setup.run(ONE_TENANT, [card] * setup.cards)
        alone = setup.run(Workload(outstanding_per_card=1), [card])
        gain = runs[name].per_second / alone.per_second
        targets.append(Target(f"{name}, against one card", gain, setup.cards, "times"))

    # A card's own rate is its share of an array of its kind, of the same size and workload.
    others = runs["many tenants, other card"] = setup.run(
        MANY_TENANTS, [setup.other_card] * setup.cards
    )
    mix = [(setup.card, setup.other_card)[n % 2] for n in range(setup.cards)]
    total = sum((many, others)[n % 2].per_second for n in range(setup.cards)) / setup.cards
    mixed = runs["mixed array"] = setup.run(MANY_TENANTS, mix)
    targets.append(Target("mixed array, of its parts", 100 * mixed.per_second / total, 95, "%"))
    runs["mixed array, 25% load"] = setup.run(Workload(per_second=total / 4, tenants=1000), mix)

    quarter = max(1, setup.cards // CARDS_PER_SLOW_JOB)
    for name, result, cold_calls in (
        ("80% load, 1 making keys", under_load(setup, 1), 2),
        ("80% load, 1/4 making keys", under_load(setup, quarter), 2),
        ("flood", under_flood(setup), 3),
    ):
        runs[name] = result
        p99_ms, bound_ms = result.verifications.p99_ms, cold_calls * setup.card.cold_call_ms
        targets.append(Target(f"verifications' p99, {name}", p99_ms, bound_ms, "ms", at_most=True))

    cpu_microseconds = {}
    for cards in (setup.cards, setup.large_cards):
        timed = replace(setup, cards=cards, seconds=setup.seconds / 6)
        started = time.process_time()
        result = timed.run(MANY_TENANTS)
        cpu_microseconds[cards] = 1e6 * (time.process_time() - started) / result.all_answers
    runs[f"{setup.large_cards:,} cards"] = result
    return Report(runs, policies, targets, cpu_microseconds)


def tables(report: Report) -> list[Table]:
    targets = _table("Targets (modelled)", "Measured", "Target", "Met")
    for target in report.targets:
        targets.add_row(
            target.name,
            f"{target.measured:.1f} {target.unit}",
            f"{'≤' if target.at_most else '≥'} {target.bound:g}",
            "yes" if target.met else "NO",
        )
    cpu = _table("CPU per request, with the simulation's own", "µs")
    for cards, microseconds in report.cpu_microseconds.items():
        cpu.add_row(f"{cards:,} cards", f"{microseconds:.0f}")
    return [
        _results_table("Workloads (modelled)", report.runs),
        _results_table("Affinity and batching (modelled)", report.policies),
        targets,
        cpu,
    ]


def _table(title: str, *figures: str) -> Table:
    return Table(title, *(Column(figure, justify="right") for figure in figures))


def _results_table(title: str, results: dict[str, Result]) -> Table:
    table = _table(
        title, "Per s", "Busy", "Hits", "Warm turns", "Batch", "p50 ms", "p99 ms", "RSA p99 ms"
    )
    for name, result in results.items():
        shares = (result.utilisation, result.slot_hits, result.turn_slot_hits)
        table.add_row(
            name,
            f"{result.per_second:,.0f}",
            *(f"{share:.1%}" for share in shares),
            f"{result.mean_batch:.2f}",
            f"{result.verifications.p50_ms:.0f}",
            f"{result.verifications.p99_ms:.0f}",
            f"{result.signatures.p99_ms:.0f}" if result.signatures.answers else "",
        )
    return table


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.virtual",
        description="Measure the scheduler on a virtual clock.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    default, times = Setup(), [field.name for field in fields(Costs)]
    for flag, costs in (("--card", default.card), ("--other-card", default.other_card)):
        parser.add_argument(
            flag, type=float, nargs=6, metavar="MS", default=astuple(costs), help=", ".join(times)
        )
    parser.add_argument("--cards", type=int, default=default.cards, help="in the array")
    parser.add_argument("--large-cards", type=int, default=default.large_cards, help="in one run")
    parser.add_argument("--slots", type=int, default=default.slots, help="contexts on each card")
    parser.add_argument("--seconds", type=float, default=default.seconds, help="virtual, per run")
    parser.add_argument("--seed", type=int, default=default.seed, help="of arrivals and jitter")
    options = vars(parser.parse_args(arguments))
    try:
        options.update(card=Costs(*options["card"]), other_card=Costs(*options["other_card"]))
        report = measure(Setup(**options))
    except ValueError as error:
        parser.error(str(error))
    console = Console()
    console.width = max(console.width, 120)
    console.print(*tables(report))


if __name__ == "__main__":
    main()
