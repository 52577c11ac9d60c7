"""One card's modelled time for each kind of request."""

from benchmarks.bench import Bench
from benchmarks.card import BATCH, measure_baseline
from benchmarks.plan import PAPERS, PROFILES, REFERENCE
from benchmarks.report import Report

_BATCHED = f"{BATCH} in an APDU"
_TARGETS_MS = {
    REFERENCE: {"warm": 92, "cold": 122, _BATCHED: 66},
    PAPERS: {"warm": 170, "cold": 232, _BATCHED: 138},
}


async def run(bench: Bench, report: Report) -> None:
    columns = []
    for profile in PROFILES:
        card, baseline = await bench.card(profile), await measure_baseline(bench.folder(), profile)
        cases = {
            "warm": card.warm,
            "cold": card.cold,
            _BATCHED: card.batched,
            "warm, metered": card.metered,
            "wrong code": card.wrong_code,
            "RSA-2048 signature, warm key": card.rsa_signature,
            "RSA-2048 signature, cold key": card.cold_key_signature,
            "RSA-2048 key generation": card.key_generation,
            "baseline applet, warm": baseline.repeat,
            "baseline applet, cold": baseline.clean,
        }
        for case, bound in _TARGETS_MS[profile].items():
            name = f"One verification, {case}, {profile.upper()}"
            report.at_most(name, 1000 * cases[case].seconds, bound, "{:.1f} ms")
        times = {case: f"{1000 * it.seconds:,.1f} ms" for case, it in cases.items()}
        columns.append(times | {"context slots": str(card.slots)})

    table = report.table("card", "For each request", *map(str.upper, PROFILES))
    for case in columns[0]:
        table.add(case, *(column[case] for column in columns))
