"""Brings every card to the transcript's last manifest, one turn at a time."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from cardhive.controller.cluster.peers import Peers
from cardhive.controller.pool import GRACE_SECONDS, Pool
from cardhive.controller.work import CardRequest
from cardhive.protocol import membership
from cardhive.protocol.batch import Answer
from cardhive.protocol.card import Card, CardError, Identity
from cardhive.protocol.codes import Instruction
from cardhive.protocol.errors import CardhiveError, UnavailableError
from cardhive.protocol.link import LinkError
from cardhive.protocol.transcript import Transcript

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.02
# A card that is refused is checked again well within this time.
_PRESENT_SECONDS = 5


class Rollout:
    """As the pool's first observer, it updates each card before that does any work."""

    def __init__(self, peers: Peers, pool: Pool) -> None:
        self._peers = peers
        self._pool = pool
        self._identities: dict[bytes, Identity] = {}
        self._ahead: dict[bytes, tuple[Identity, float]] = {}
        self._welcoming: set[bytes] = set()
        self._export = peers.errand("welcome", self._welcome_here)

    async def attach(self, card_id: bytes, card: Card) -> None:
        identity = await card.identify()
        if not self._pool.transcript.find_manifest(identity.manifest_hash):
            self._ahead[card_id] = identity, time.monotonic()
        while not membership.is_up_to_date(identity, transcript := self._pool.transcript):
            welcome = await membership.fetch_welcome(identity, transcript, self._welcome)
            await membership.catch_up(card, identity, transcript, welcome)
            identity = await card.identify()
        self._identities[card_id] = identity

    def detach(self, card_id: bytes) -> None:
        del self._identities[card_id]

    def observe(
        self, card_id: bytes, batch: Sequence[CardRequest], answers: Sequence[Answer | int]
    ) -> None:
        """Requests change nothing that matters here."""

    @property
    def behind(self) -> list[bytes]:
        transcript = self._pool.transcript
        identities = ((card, self._identities[card]) for card in self._pool.ready)
        return [card for card, it in identities if not membership.is_up_to_date(it, transcript)]

    def can_supply_keys(self, transcript: Transcript) -> bool:
        """Whether a card in service is here that has this transcript's keys, or drew them."""
        lately = time.monotonic() - _PRESENT_SECONDS
        present = [self._identities[card] for card in self._pool.ready]
        present += [identity for identity, seen in self._ahead.values() if seen > lately]
        return any(
            it.keys.id in transcript.active
            and transcript.find_manifest(it.manifest_hash)
            and not membership.needs_welcome(it, transcript)
            for it in present
        )

    async def update_all(self) -> None:
        """Cards serve until their turn comes. A request that meets the wrong keys waits."""
        if not (behind := self.behind):
            return
        self._pool.settled.clear()
        try:
            await asyncio.gather(*map(self._update, behind))
        finally:
            self._pool.settled.set()

    async def _update(self, card_id: bytes) -> None:
        transcript = self._pool.transcript

        async def update(card: Card) -> None:
            try:
                await membership.catch_up(card, await card.identify(), transcript, welcome)
            except CardError as error:
                raise LinkError(f"it did not take the new manifest: {error}") from None
            self._identities[card_id] = await card.identify()

        try:
            if identity := self._identities.get(card_id):
                welcome = await membership.fetch_welcome(identity, transcript, self._welcome)
                await self._pool.on_card(card_id, update)
        except CardhiveError as error:
            _log.warning("card %s is not up to date: %s", card_id.hex(), error)

    async def _welcome(self, admission: bytes) -> bytes:
        """From a card here, or if none has the keys, from another controller's."""
        manifest_hash = self._pool.transcript.manifest.hash
        if self._peers.present and not self.can_supply_keys(self._pool.transcript):
            for peer_id in list(self._peers.present):
                with suppress(UnavailableError):
                    return await self._export.at(peer_id, manifest_hash, admission)
        return await self._welcome_here(manifest_hash, admission)

    def _able(self, manifest_hash: bytes) -> set[bytes]:
        if self._pool.transcript.manifest.hash != manifest_hash:
            return set()
        return set(self._pool.ready).difference(self.behind)

    async def _welcome_here(self, manifest_hash: bytes, admission: bytes) -> bytes:
        """Each updated card welcomes one other at a time, so their number doubles each round."""
        deadline = time.monotonic() + GRACE_SECONDS
        while time.monotonic() < deadline:
            able = self._able(manifest_hash)
            if able:
                deadline = time.monotonic() + GRACE_SECONDS
            if member := next(iter(able - self._welcoming), None):
                with suppress(UnavailableError):
                    return await self._ask(member, admission)
            await asyncio.sleep(_POLL_SECONDS)
        raise UnavailableError("no ready card has the hive's present keys to pass on")

    async def _ask(self, member: bytes, admission: bytes) -> bytes:
        self._welcoming.add(member)
        try:
            return await self._pool.on_card(
                member, lambda card: card.command(Instruction.ADMIT, admission)
            )
        finally:
            self._welcoming.discard(member)
