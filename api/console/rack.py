"""Every card of the hive, with the figures that its own controller keeps."""

from itertools import chain

from cardhive.controller.service import Controller
from cardhive.controller.worker import Worker
from cardhive.protocol.overview import RackCard

# A controller that takes longer has its cards listed without their figures.
_PEER_SECONDS = 1.5


class Rack:
    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._figures = controller.peers.errand("rack", self._figures_here, _PEER_SECONDS)

    async def cards(self) -> list[RackCard]:
        elsewhere = chain(*(await self._figures.everywhere()).values())
        figures = {(it.id, it.reader): it for it in (*elsewhere, *await self._figures_here())}
        cards = []
        for info in self._controller.peers.cards():
            card = figures.get((info.id, info.reader)) if info.id else None
            card = card or RackCard(**vars(info))
            cards.append(card.model_copy(update={"controller": info.controller}))
        seen, held = {card.id for card in cards}, self._controller.holds.held
        members = self._controller.pool.members
        cards += [RackCard(id=it, state="missing") for it in members if it not in seen]
        return [it.model_copy(update={"hold": held.get(it.id or b"")}) for it in cards]

    async def _figures_here(self) -> list[RackCard]:
        return [self._card(worker) for worker in self._controller.pool.workers]

    def _card(self, worker: Worker) -> RackCard:
        controller, info = self._controller, worker.info
        return RackCard(
            **vars(info),
            load=round(controller.history.loads.get(worker, 0.0), 3),
            warm_contexts=controller.pool.warm_contexts_of(worker),
            faults=worker.faults,
            last_fault=worker.last_fault,
            last_checkpoint=controller.audit.signed_at.get(info.id or b""),
            unsigned=controller.audit.unsigned(info.id or b""),
        )
