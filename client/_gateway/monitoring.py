"""The gateway's own metrics, and what it needs to be ready."""

from collections.abc import Iterator
from typing import get_args

from fastapi import FastAPI
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cardhive.client import Client
from cardhive.client._types import Reason
from cardhive.host.monitoring import Check, monitor
from cardhive.protocol.messages import Health


def monitor_gateway(app: FastAPI, client: Client) -> None:
    checks: dict[str, Check] = {
        "witness": lambda: client._objects.witness.take_pulse(),
        "controller": lambda: client._objects.session.remote.call("GET", "/readyz", Health),
    }
    monitor(app, "gateway", checks, _Metrics(client))


class _Metrics(Collector):
    def __init__(self, client: Client) -> None:
        self._client = client

    def collect(self) -> Iterator[Metric]:
        objects = self._client._objects
        verdicts = CounterMetricFamily(
            "cardhive_verdicts", "Codes accepted, or refused and why.", labels=["verdict"]
        )
        for reason in (None, *get_args(Reason)):
            verdicts.add_metric([reason or "accepted"], objects.verdicts[reason])
        yield verdicts
        if (credits := objects.funds.shared) is not None:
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
