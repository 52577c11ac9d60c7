"""One tenant's view of the audit trail, up to each card's answer to its challenge."""

import asyncio
from collections.abc import AsyncIterator, Mapping

from cardhive.controller.audit.keeper import AuditKeeper
from cardhive.controller.audit.store import AuditStore, Segment
from cardhive.controller.pool import Pool
from cardhive.protocol.audit import Checkpoint, unpack_entries
from cardhive.protocol.trail import CheckpointLine, line_for


async def export(
    keeper: AuditKeeper, pool: Pool, tenant: bytes, challenge: bytes, after: Mapping[bytes, int]
) -> AsyncIterator[bytes]:
    """Challenges the cards, and returns the trail's lines after the header."""
    answers = await pool.survey(tenant, lambda card: keeper.checkpoint(card, challenge))

    async def lines() -> AsyncIterator[bytes]:
        for card in list(pool.transcript.members):
            async for segment in _segments(
                keeper.store, card, after.get(card, 0), answers.get(card)
            ):
                yield await asyncio.to_thread(_lines, tenant, segment)

    return lines()


async def _segments(
    store: AuditStore, card: bytes, start: int, last: Segment | None
) -> AsyncIterator[Segment]:
    while page := [it for it in await store.page(card, start) if not last or it.start < last.start]:
        for segment in page:
            yield segment
        start = page[-1].start + 1
    if last:
        yield last


def _lines(tenant: bytes, segment: Segment) -> bytes:
    head = CheckpointLine(card=segment.card, **vars(Checkpoint.decode(segment.checkpoint)))
    entries = (line_for(tenant, entry).to_line() for entry in unpack_entries(segment.entries))
    return head.to_line() + b"".join(entries)
