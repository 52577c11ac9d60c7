"""Takes each newer transcript from the operator, and acts on it."""

import asyncio
import logging
from contextlib import suppress

from cardhive.controller.audit.keeper import AuditKeeper
from cardhive.controller.cluster.peers import Peers
from cardhive.controller.credits.keeper import CreditKeeper
from cardhive.controller.hive.resealer import Resealer
from cardhive.controller.hive.rollout import Rollout
from cardhive.controller.hive.store import HiveStore
from cardhive.controller.pool import Pool
from cardhive.protocol import membership
from cardhive.protocol.audit import NO_CHALLENGE
from cardhive.protocol.codes import Size
from cardhive.protocol.errors import CardhiveError, ConflictError
from cardhive.protocol.manifest import KEYS_SIZE
from cardhive.protocol.messages import DraftedKeys, HiveStatus
from cardhive.protocol.transcript import Transcript

_log = logging.getLogger(__name__)

_TICK_SECONDS = 1.0
_ROLLOUT_SECONDS = 120


class HiveKeeper:
    def __init__(
        self,
        store: HiveStore,
        peers: Peers,
        pool: Pool,
        resealer: Resealer,
        credits: CreditKeeper,
        audit: AuditKeeper,
    ) -> None:
        self.rollout = Rollout(peers, pool)
        self._store = store
        self._pool = pool
        self._resealer = resealer
        self._credits = credits
        self._audit = audit
        self._changing = asyncio.Lock()
        self._announced = pool.transcript
        self._due = asyncio.Event()
        self._follow = peers.errand("follow", self._follow_here, _ROLLOUT_SECONDS)
        self._behind = peers.errand("behind", self._behind_here)
        peers.follow(self._notice)

    async def run(self) -> None:
        """A card that was on its way in when the transcript changed is caught here."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._resealer.run())
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._due.wait(), _TICK_SECONDS)
                self._due.clear()
                await self._follow_here()

    async def _notice(self) -> None:
        """Before any card of the publisher's seals under new keys, requests here know to wait."""
        if stored := await self._store.transcript(longer_than=len(self._announced.encode())):
            self._announced = await asyncio.to_thread(Transcript.decode, stored)
            self._pool.settled.clear()
            self._due.set()

    async def _follow_here(self) -> None:
        async with self._changing:
            if self._pool.transcript.extends(self._announced):
                await self.rollout.update_all()
            else:
                await self._adopt(self._announced)
                self._resealer.start()
            if self._pool.transcript.extends(self._announced):
                self._pool.settled.set()

    async def _behind_here(self) -> int:
        is_following = self._pool.transcript.extends(self._announced)
        return len(self.rollout.behind if is_following else self._pool.ready)

    async def publish(self, offered: Transcript) -> None:
        await self._publish_here(offered)
        await self._follow.everywhere()
        self._resealer.start()

    async def _publish_here(self, offered: Transcript) -> None:
        async with self._changing:
            known = self._pool.transcript
            if _longer(known, offered) is known:
                return
            if offered.manifest.oldest != known.manifest.oldest:
                _require_resealed((await self._resealer.count(offered.manifest.oldest))[0])
            rotated = offered.manifest.key_version != known.manifest.key_version
            if rotated and not self.rollout.can_supply_keys(offered):
                raise ConflictError(
                    "no card here has the new keys: put in the one that drew them, "
                    "or one that has got them from it"
                )
            await self._store.keep_transcript(offered.encode())
            await self._adopt(offered)

    async def _adopt(self, transcript: Transcript) -> None:
        for card in set(self._pool.ready) - set(transcript.active):
            await self._retire(card)
        self._pool.transcript = transcript
        await self.rollout.update_all()

    async def _retire(self, card: bytes) -> None:
        """Its credits go to other cards, and it signs for the last of its work."""
        try:
            await self._credits.evacuate(card)
        except CardhiveError as error:
            _log.warning("credits stay behind on card %s: %s", card.hex(), error)
        last = self._audit.checkpoint(card, NO_CHALLENGE, park=True)
        with suppress(CardhiveError):  # The pool logs why a card fails.
            await asyncio.gather(last, self._pool.dismiss(card))

    async def draft(self) -> DraftedKeys:
        transcript = self._pool.transcript
        transcript.manifest.amended(new_keys=bytes(KEYS_SIZE))  # Refuses what a card would refuse.
        manifest, draft = await self._pool.on_any_card(
            bytes(Size.TENANT), lambda card: membership.draft(card, transcript)
        )
        return DraftedKeys(head=transcript.head, manifest=manifest.encoded, draft=draft)

    async def status(self) -> HiveStatus:
        transcript = self._pool.transcript
        manifest = transcript.manifest
        waiting, damaged = 0, 0
        if manifest.rotating:
            waiting, damaged = await self._resealer.count(manifest.key_version)
        return HiveStatus(
            head=transcript.head,
            key_version=manifest.key_version,
            rotating=manifest.rotating,
            cards_behind=len(self.rollout.behind) + sum((await self._behind.everywhere()).values()),
            to_reseal=waiting,
            damaged=damaged,
        )


async def transcript_at_start(store: HiveStore, given: Transcript) -> Transcript:
    """The longer of the one given and the one last published."""
    if (stored := await store.transcript()) is None:
        await store.keep_transcript(given.encode())
        return given
    known = await asyncio.to_thread(Transcript.decode, stored)
    if _longer(known, given) is known:
        return known
    if given.manifest.oldest != known.manifest.oldest:
        pages = store.older_than(given.manifest.oldest)
        _require_resealed(sum([len(page) async for page in pages]))
    await store.keep_transcript(given.encode())
    return given


def _longer(known: Transcript, offered: Transcript) -> Transcript:
    ours, theirs = known.manifest.fingerprint, offered.manifest.fingerprint
    if ours != theirs:
        raise ConflictError(
            f"the controller's database belongs to the hive with fingerprint {ours.hex()}, "
            f"and the transcript to {theirs.hex()}"
        )
    if known.extends(offered):
        return known
    if not offered.extends(known):
        raise ConflictError("the transcript contradicts the one in the controller's database")
    return offered


def _require_resealed(waiting: int) -> None:
    if waiting:
        raise ConflictError(
            f"the transcript drops a hive key under which {waiting} blobs are still sealed: "
            "run on the transcript from before that, until `cardhive ceremony status` shows none"
        )
