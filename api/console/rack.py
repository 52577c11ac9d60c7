"""Every card of the hive and every reader, once each, with what any controller knows of it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from cardhive.api.console.status import ABSENT, explained
from cardhive.controller.audit.recorder import AuditRecorder
from cardhive.controller.cards.pool import Pool
from cardhive.controller.cards.roster import Roster
from cardhive.controller.cards.worker import Worker
from cardhive.controller.cluster.peers import Peers
from cardhive.controller.credits.holdings import Holdings
from cardhive.controller.lifecycle.holds import Holds
from cardhive.controller.operators.history import LoadHistory
from cardhive.protocol.messages.cards import CardInfo, Worn
from cardhive.protocol.messages.overview import AuditStatus, RackCard

# A controller that takes longer has its cards listed without their figures.
_PEER_SECONDS = 1.5


@dataclass(frozen=True)
class _Figures:
    """One controller's."""

    cards: list[RackCard]
    unsigned: list[tuple[bytes, int]]
    """Also of cards that have left its readers."""
    unstored: int


class Rack:
    def __init__(
        self,
        peers: Peers,
        roster: Roster,
        pool: Pool,
        holds: Holds,
        history: LoadHistory,
        audit: AuditRecorder,
        holdings: Holdings,
        wear_of: Callable[[bytes], Worn],
    ) -> None:
        self._peers = peers
        self._roster = roster
        self._pool = pool
        self._holds = holds
        self._history = history
        self._audit = audit
        self._holdings = holdings
        self._wear_of = wear_of
        self._figures = peers.rpc("rack", self._figures_here, _PEER_SECONDS)

    async def survey(self) -> tuple[list[RackCard], AuditStatus]:
        figures = [*(await self._figures.everywhere()).values(), await self._figures_here()]
        cards = self._cards(figures)
        return cards, AuditStatus(
            last_checkpoint=max(filter(None, (it.last_checkpoint for it in cards)), default=None),
            unsigned=sum(it.unsigned for it in cards),
            unstored=sum(it.unstored for it in figures),
            gaps=self._audit.gaps.total,
            last_gap=self._audit.gaps.newest_found_at,
            silent_cards=sum(it.member and it.status in ABSENT for it in cards),
        )

    async def card(self, card_id: bytes) -> RackCard:
        cards, _ = await self.survey()
        retired = RackCard(id=card_id, state="retired")
        return next((it for it in cards if it.id == card_id), explained(retired))

    def _cards(self, figures: list[_Figures]) -> list[RackCard]:
        live = {(it.id, it.reader): it for each in figures for it in each.cards if it.id}
        cards = [_merged(it, live.get((it.id or b"", it.reader))) for it in self._peers.cards()]
        members = set(self._roster.members)
        cards = _once_each(cards, members)
        seen = {card.id for card in cards}
        missing = [it for it in self._roster.members if it not in seen]
        cards += [RackCard(id=it, state="missing", **vars(self._wear_of(it))) for it in missing]
        unsigned = sum((Counter(dict(it.unsigned)) for it in figures), Counter[bytes]())
        for at, card in enumerate(cards):
            if card.id in members:
                known: dict[str, object] = {"member": True, "hold": self._holds.held.get(card.id)}
                if card.error or card.state == "missing":
                    known["unsigned"] = unsigned[card.id]
                if card.credits is None:
                    known["credits"] = self._holdings.of(card.id)
                cards[at] = card.model_copy(update=known)
        return [explained(card) for card in cards]

    async def _figures_here(self) -> _Figures:
        unsigned = [(it, self._audit.unsigned(it)) for it in self._roster.members]
        cards = [self._card(worker) for worker in self._pool.workers]
        return _Figures(cards, [it for it in unsigned if it[1]], self._audit.unstored)

    def _card(self, worker: Worker) -> RackCard:
        info = worker.info
        return RackCard(
            **vars(info),
            load=round(self._history.loads.get(worker, 0.0), 3),
            warm_contexts=self._pool.warm_contexts_of(worker),
            faults=worker.faults,
            last_fault=worker.last_fault,
            last_checkpoint=self._audit.signed_at.get(info.id or b""),
            unsigned=self._audit.unsigned(info.id or b""),
            credits=self._holdings.of(info.id or b""),
        )


def _merged(reported: CardInfo, live: RackCard | None) -> RackCard:
    worn = {name: getattr(reported, name) for name in Worn.model_fields}
    card = live or RackCard(**vars(reported))
    return card.model_copy(update={"controller": reported.controller, **worn})


def _once_each(cards: list[RackCard], members: set[bytes]) -> list[RackCard]:
    """A reader remembers its last card, even after that has moved on or left the hive."""
    places = {it.id: it for it in sorted(cards, key=lambda it: not it.error) if it.id in members}
    return [
        it
        if not it.error or it.state == "unreachable" or places.get(it.id or b"") is it
        else RackCard(
            id=None, state=it.state, reader=it.reader, controller=it.controller, error=it.error
        )
        for it in cards
    ]
