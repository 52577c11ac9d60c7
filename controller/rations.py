"""A limit on how often one tenant may ask for work that goes ahead of all queues."""

import math

from cardhive.protocol.errors import OverloadedError

BURST = 120
SECONDS_PER_REQUEST = 5


class Rations:
    def __init__(self) -> None:
        self._paid_up_at: dict[bytes, float] = {}

    def take(self, tenant: bytes, now: float) -> None:
        paid_up_at = max(self._paid_up_at.get(tenant, now), now) + SECONDS_PER_REQUEST
        wait = paid_up_at - now - BURST * SECONDS_PER_REQUEST
        if wait > 0:
            raise OverloadedError(
                f"a tenant gets one balance, grant, context or export in {SECONDS_PER_REQUEST} s, "
                f"after a burst of {BURST}",
                math.ceil(wait),
            )
        self._paid_up_at[tenant] = paid_up_at
