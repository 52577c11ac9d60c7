"""The gateway's own metrics, and what it needs to be ready."""

from collections.abc import Iterator
from typing import get_args

from fastapi import FastAPI
from fastapi.routing import APIRoute
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cardhive.client import Client
from cardhive.client.client import connection_of
from cardhive.client.results import Reason
from cardhive.gateway.bearers import Bearers
from cardhive.gateway.scopes import needs
from cardhive.host.http.monitoring import METRICS_PATH, Check, monitor


def readiness_checks(client: Client) -> dict[str, Check]:
    return {
        "context": lambda: connection_of(client).session.require_context(),
        "witness": lambda: connection_of(client).witness.probe_write(),
        "controller": lambda: connection_of(client).session.remote.require_ready(),
    }


def monitor_gateway(app: FastAPI, client: Client, bearers: Bearers) -> None:
    checks = readiness_checks(client) | {"bearers": bearers.require_readable}
    monitor(app, "gateway", checks, _GatewayMetrics(client))
    [metrics] = (it for it in app.routes if isinstance(it, APIRoute) and it.path == METRICS_PATH)
    needs("metrics")(metrics.endpoint)


class _GatewayMetrics(Collector):
    def __init__(self, client: Client) -> None:
        self._client = client

    def collect(self) -> Iterator[Metric]:
        connection = connection_of(self._client)
        verdicts = CounterMetricFamily(
            "cardhive_verdicts", "Codes accepted, or refused and why.", labels=["verdict"]
        )
        for reason in (None, *get_args(Reason)):
            verdicts.add_metric([reason or "accepted"], connection.verdicts[reason])
        yield verdicts
        if (credits := connection.balances.shared) is not None:
            yield GaugeMetricFamily(
                "cardhive_credits_left",
                "The tenant's credits after its last use here, by the controller's word.",
                credits.left,
            )
            yield GaugeMetricFamily(
                "cardhive_credits_low",
                "1 if that is a tenth or less of what there was after the last grant.",
                credits.low,
            )
