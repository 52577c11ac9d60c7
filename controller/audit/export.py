"""One tenant's view of the audit trail, up to each card's answer to its challenge."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from functools import partial
from itertools import chain, islice

from cardhive.controller.audit.archives import PAGE, StoredSegment
from cardhive.controller.audit.recorder import AuditRecorder
from cardhive.controller.audit.store import AuditStore
from cardhive.controller.cards.pool import Pool
from cardhive.controller.cards.roster import Roster
from cardhive.controller.cluster.peers import Peers
from cardhive.protocol.audit import Checkpoint, unpack_entries
from cardhive.protocol.codes import Size
from cardhive.protocol.messages.audit import TrailQuery
from cardhive.protocol.trail import CheckpointLine, line_for

_NO_END = 1 << 8 * Size.AMOUNT
_LINES_AT_ONCE = 32
_REST_PER_WORK = 4


class Exporter:
    def __init__(self, recorder: AuditRecorder, peers: Peers, roster: Roster, pool: Pool) -> None:
        self._recorder = recorder
        self._roster = roster
        self._pool = pool
        self._background = asyncio.Lock()
        self._challenge = peers.rpc("checkpoints", self._challenge_here)

    async def export(self, tenant: bytes, query: TrailQuery) -> AsyncIterator[bytes]:
        """Challenges every controller's cards, and returns the trail's lines after the header."""
        here = await self._challenge_here(tenant, query.challenge)
        elsewhere = await self._challenge.everywhere(tenant, query.challenge)
        answers = {segment.card: segment for segment in chain(here, *elsewhere.values())}

        async def lines() -> AsyncIterator[bytes]:
            for card in list(self._roster.transcript.members):
                async for segment in _segments(
                    self._recorder.store, card, query, answers.get(card)
                ):
                    text = _lines(tenant, segment)
                    if query.background:
                        while piece := await self._in_spare_time(text):
                            yield piece
                    else:
                        yield await asyncio.to_thread(b"".join, text)

        return lines()

    async def _in_spare_time(self, lines: Iterator[bytes]) -> bytes:
        """All such exports share a fifth of the loop, in turns too short to hold up a login."""
        async with self._background:
            began = time.monotonic()
            piece = b"".join(islice(lines, _LINES_AT_ONCE))
            await asyncio.sleep(_REST_PER_WORK * (time.monotonic() - began))
        return piece

    async def _challenge_here(self, tenant: bytes, challenge: bytes) -> list[StoredSegment]:
        await self._recorder.store.catch_up()
        ask = partial(self._recorder.checkpoint, challenge=challenge)
        return list((await self._pool.survey(tenant, ask)).values())


async def _segments(
    store: AuditStore, card: bytes, query: TrailQuery, last: StoredSegment | None
) -> AsyncIterator[StoredSegment]:
    after = next((it.sequence for it in query.after if it.card == card), 0)
    holes = sorted((it.start, it.end) for it in query.holes if it.card == card)
    start = 0
    for first, end in [*holes, (after, last.start if last else _NO_END)]:
        start = max(start, first)
        while start < end:
            page = await store.page(card, start, end)
            for segment in page:
                yield segment
            start = page[-1].start + 1 if len(page) == PAGE else end
    if last:
        yield last


def _lines(tenant: bytes, segment: StoredSegment) -> Iterator[bytes]:
    yield CheckpointLine(card=segment.card, **vars(Checkpoint.decode(segment.checkpoint))).to_line()
    for entry in unpack_entries(segment.entries):
        yield line_for(tenant, entry).to_line()
