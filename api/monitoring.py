"""The controller's own metrics, and what it needs to be ready."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from fastapi import FastAPI
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cardhive.controller.service import Controller
from cardhive.host.monitoring import Check, monitor
from cardhive.host.pulse import take_pulse
from cardhive.protocol.codes import Operation
from cardhive.protocol.errors import UnavailableError
from cardhive.protocol.messages import CardState


def monitor_controller(app: FastAPI, controller: Controller) -> None:
    async def cards() -> None:
        if not controller.pool.ready:
            raise UnavailableError("no card is ready")

    checks: dict[str, Check] = {"cards": cards, "database": lambda: take_pulse(controller.database)}
    monitor(app, "controller", checks, _Metrics(controller))


class _Metrics(Collector):
    def __init__(self, controller: Controller) -> None:
        self._pool = controller.pool
        self._counts = controller.counts
        self._ledger = controller.credits.ledger

    def collect(self) -> Iterator[Metric]:
        yield from self._cards()
        yield from self._work()
        yield self._credits()

    def _cards(self) -> Iterator[Metric]:
        states = Counter(card.state for card in self._pool.cards)
        cards = GaugeMetricFamily("cardhive_cards", "Cards, by state.", labels=["state"])
        for state in get_args(CardState):
            cards.add_metric([state], states[state])
        yield cards
        yield GaugeMetricFamily(
            "cardhive_members",
            "Cards that the transcript has in service, at any controller.",
            len(self._pool.members),
        )
        yield CounterMetricFamily(
            "cardhive_card_departures",
            "Times that a ready card failed, or was taken out.",
            self._counts.departures,
        )

    def _work(self) -> Iterator[Metric]:
        operations = CounterMetricFamily(
            "cardhive_operations", "Sealed requests that cards answered.", labels=["operation"]
        )
        for operation in Operation:
            operations.add_metric([operation.name.lower()], self._counts.operations[operation])
        yield operations
        tally = self._pool.tally
        yield CounterMetricFamily("cardhive_turns", "Batches given to cards.", tally.turns)
        yield CounterMetricFamily("cardhive_jobs", "Requests in those batches.", tally.jobs)
        yield CounterMetricFamily(
            "cardhive_warm_jobs", "Those whose context was in a slot.", tally.warm_jobs
        )
        yield GaugeMetricFamily(
            "cardhive_waiting_requests", "Requests that wait for a card.", self._pool.backlog
        )

    def _credits(self) -> Metric:
        """Only the operator adds tenants, so their number bounds this label."""
        balances: Counter[bytes] = Counter()
        for account in self._ledger.accounts:
            balances[account.tenant] += self._ledger.balance(account)
        credits = GaugeMetricFamily(
            "cardhive_credits", "Credits on the ready cards, by tenant.", labels=["tenant"]
        )
        for tenant, balance in balances.items():
            credits.add_metric([tenant.hex()], balance)
        return credits
