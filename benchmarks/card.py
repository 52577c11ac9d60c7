"""The applet's modelled time on one card, and what it is spent on.

Run `python -m benchmarks.card [PROFILE ...]`. docs/meter.md explains the figures.
"""

import argparse
import asyncio
import secrets
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.hotp import HOTP

from benchmarks.baseline import baseline_array
from cardhive.api.app import controller_app
from cardhive.client import Client
from cardhive.client._setup import create_tenant
from cardhive.controller.links.farm import farm_links
from cardhive.controller.pool import Pool
from cardhive.controller.scheduler import policy
from cardhive.controller.service import run_controller
from cardhive.host.server import listen, serve, url_of
from cardhive.host.tls import local_certificate
from cardhive.provisioning.unattended import provision
from cardhive.simulator.farm import Farm
from cardhive.simulator.meter import Cost

METERED_PROFILES = ("j3r180", "cj2a081")
BATCH = 8
# Odd, so that the median is one whole run. It leaves out a run that met the controller's chores.
_RUNS = 5


@dataclass(frozen=True)
class Measurement:
    """What the card spent on `requests` that came together."""

    costs: list[Cost]
    cell_writes: dict[str, int]
    requests: int = 1

    @property
    def seconds(self) -> float:
        """For each request."""
        return sum(cost.seconds for cost in self.costs) / self.requests


@dataclass(frozen=True)
class CardFigures:
    profile: str
    ram_used: int
    slots: int
    warm: Measurement
    cold: Measurement
    batched: Measurement
    wrong_code: Measurement
    rsa_signature: Measurement


@dataclass(frozen=True)
class BaselineFigures:
    profile: str
    clean: Measurement
    repeat: Measurement


class _Token:
    """An HOTP token with the SDK's defaults and a 20-byte secret, that no failure slows down."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._id, self._secret, self._counter = secrets.token_hex(8), secrets.token_bytes(20), 0

    async def enrol(self) -> "_Token":
        await self._client.enrol_token(self._id, "hotp", secret=self._secret, backoff_after=0)
        return self

    async def verify(self, ahead: int = 0) -> None:
        code = HOTP(self._secret, 6, SHA1()).generate(self._counter + ahead).decode()
        verdict = await self._client.verify(self._id, code)
        if verdict.reason != ("wrong_code" if ahead else None):
            raise RuntimeError(f"unexpected {verdict}")
        self._counter += verdict.accepted


async def _median(
    farm: Farm,
    action: Callable[[], Awaitable[object]],
    *,
    before: Callable[[], Awaitable[object]] | None = None,
    requests: int = 1,
) -> Measurement:
    runs = []
    for _ in range(_RUNS):
        await (before or action)()
        await farm.reset_meter(0)
        await action()
        runs.append(Measurement(await farm.cost_breakdown(0), await farm.cell_writes(0), requests))
    return sorted(runs, key=lambda run: run.seconds)[_RUNS // 2]


async def _in_one_turn(pool: Pool, tokens: list[_Token]) -> None:
    """Keep the card busy until all of them wait for it."""
    verifications: list[asyncio.Task[None]] = []

    async def hold(_card: object) -> None:
        verifications.extend(asyncio.create_task(token.verify()) for token in tokens)
        while pool.backlog < len(tokens):
            await asyncio.wait(verifications, timeout=0.002)

    # On a single card so long a queue counts as a flood, which gets smaller batches.
    with patch.object(policy, "MAX_BATCH_OF_LONG_QUEUE", len(tokens)):
        await pool.on_any_card(None, hold)
        await asyncio.gather(*verifications)


@asynccontextmanager
async def _hive(farm: Farm) -> AsyncIterator[tuple[Pool, list[Client]]]:
    """A controller, and one tenant more than the card has slots."""
    directory, links, token = farm.directory, farm_links(farm.endpoint_file), secrets.token_hex()
    transcript = await provision(directory, links, farm.applet_hash)
    certificate, socket = local_certificate(directory, []), listen("127.0.0.1", 0)
    async with (
        run_controller(directory / "controller.db", transcript, links) as controller,
        serve(controller_app(controller, token), socket, certificate),
        AsyncExitStack() as stack,
    ):
        clients = []
        for number in range(controller.pool.cards[0].slots + 1):
            await create_tenant(
                tenant := directory / f"tenant-{number}",
                name=tenant.name,
                controller=url_of(socket),
                controller_ca=certificate.ca.read_text() if certificate.ca else None,
                fingerprint=transcript.manifest.fingerprint,
                operator_token=token,
                keys=directory / f"keys-{number}",
            )
            clients.append(await stack.enter_async_context(Client(tenant)))
        yield controller.pool, clients


async def measure_card(directory: Path, profile: str, ram_bytes: int | None = None) -> CardFigures:
    farm = Farm(directory, 1, profile=profile, paced=False, ram_bytes=ram_bytes)
    async with farm, _hive(farm) as (pool, (client, *rivals)):
        tokens = [await _Token(client).enrol() for _ in range(BATCH)]
        rival_tokens = [await _Token(rival).enrol() for rival in rivals]
        token = tokens[0]
        await client.generate_key("key", "rsa2048")

        async def evict() -> None:
            # The scheduler protects a context that had a hit, so each rival needs one too.
            for rival in rival_tokens * 2:
                await rival.verify()
                await rival.verify()

        return CardFigures(
            profile,
            ram_used=await farm.ram_used(0),
            slots=len(rivals),
            cold=await _median(farm, token.verify, before=evict),
            warm=await _median(farm, token.verify),
            batched=await _median(farm, partial(_in_one_turn, pool, tokens), requests=BATCH),
            wrong_code=await _median(farm, partial(token.verify, 1000), before=token.verify),
            rsa_signature=await _median(farm, partial(client.sign, "key", secrets.token_bytes(32))),
        )


async def measure_baseline(directory: Path, profile: str) -> BaselineFigures:
    async with baseline_array(directory, 1, profile, paced=False) as baseline:
        ours, rival = (
            partial(baseline.verify, baseline.new_token(baseline.new_server())) for _ in range(2)
        )
        return BaselineFigures(
            profile,
            clean=await _median(baseline.farm, ours, before=rival),
            repeat=await _median(baseline.farm, ours),
        )


def _print_breakdown(title: str, measurement: Measurement) -> None:
    each = measurement.requests
    print(f"\n{title}: {1000 * measurement.seconds:.1f} ms a request (* marks a substitute)")
    for kind in ("link", "call", "write", "bytecode"):
        if costs := [cost for cost in measurement.costs if cost.kind == kind]:
            print(f"{1000 * sum(cost.seconds for cost in costs) / each:8.2f} ms  {kind}")
        for cost in costs:
            mark = "" if cost.measured or kind == "bytecode" else " *"
            length = f", {cost.bytes / each:g} B" if cost.bytes else ""
            ms, count = 1000 * cost.seconds / each, cost.count / each
            print(f"{ms:14.2f}  {count:8.6g} x {cost.name}{mark}{length}")
    for cell, writes in measurement.cell_writes.items():
        print(f"{'':14}  {writes / each:8.6g} x write to {cell}")


async def _main(profiles: list[str], ram_bytes: int | None) -> None:
    summary = []
    for profile in profiles:
        with tempfile.TemporaryDirectory() as directory:
            card = await measure_card(Path(directory, "hive"), profile, ram_bytes)
            baseline = await measure_baseline(Path(directory, "baseline"), profile)
        summary.append(f"\n{profile}, {card.slots} slots in {card.ram_used} bytes of RAM")
        for name, measurement in (vars(card) | vars(baseline)).items():
            if isinstance(measurement, Measurement):
                label = name.replace("_", " ") if name in vars(card) else f"baseline, {name}"
                summary.append(f"{1000 * measurement.seconds:8.1f} ms  {label}")
                if name in vars(card):
                    _print_breakdown(f"{profile}, {label}", measurement)
    print("\nModelled time for each request", *summary, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profiles", nargs="*", metavar="PROFILE", default=METERED_PROFILES)
    parser.add_argument("--ram-bytes", type=int, help="instead of the profile's own")
    options = parser.parse_args()
    if unknown := set(options.profiles) - set(METERED_PROFILES):
        parser.error(f"no meter for {sorted(unknown)}; choose from: {', '.join(METERED_PROFILES)}")
    asyncio.run(_main(options.profiles, options.ram_bytes))
