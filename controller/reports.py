"""Tenants' reports of cards that gave wrong results.

Results are sealed, so a report cannot be checked. It is believed within bounds that keep a hostile
tenant from taking the array down.
"""

import asyncio
import logging

from cardhive.controller.operators.holds import Holds
from cardhive.controller.pool import Pool
from cardhive.controller.work import Caller
from cardhive.protocol.codes import Operation, Right
from cardhive.protocol.errors import ConflictError, ForbiddenError

_log = logging.getLogger(__name__)

QUARANTINE_SECONDS = 3600
_CARDS_PER_HOLD = 4
_BY_TENANT = "tenant "
_KEY_USES = Right(sum(Right[it.name] for it in Operation if it.is_use and it.is_long))


class Reports:
    def __init__(self, pool: Pool, holds: Holds) -> None:
        self._pool = pool
        self._holds = holds
        self._deciding = asyncio.Lock()

    async def take(self, caller: Caller, card_id: bytes) -> None:
        if not caller.terms.rights & _KEY_USES:
            raise ForbiddenError("only a context that may use keys can report a card")
        tenant = caller.tenant
        reporter = _BY_TENANT + tenant.hex()
        self._pool.ration(tenant)
        async with self._deciding:
            if card_id in self._holds.held:
                return
            _log.warning("%s reports a wrong result from card %s", reporter, card_id.hex())
            reporters = [it.by for it in self._holds.held.values() if it.by.startswith(_BY_TENANT)]
            if reporter in reporters:
                raise ConflictError("a card is in quarantine on this tenant's word already")
            most = max(1, len(self._pool.members) // _CARDS_PER_HOLD)
            if len(reporters) >= most or self._is_irreplaceable(card_id):
                raise ConflictError("no more cards can be spared on tenants' word")
            await self._holds.quarantine(
                card_id, by=reporter, reason="a wrong result", seconds=QUARANTINE_SECONDS
            )

    def _is_irreplaceable(self, card_id: bytes) -> bool:
        types = {it.card_id: it.key_types for it in self._pool.workers if it.state == "ready"}
        if (own := types.pop(card_id, None)) is None:
            return False
        return not types or bool(own.difference(*types.values()))
