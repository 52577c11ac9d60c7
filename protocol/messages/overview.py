"""The JSON bodies that show operators a controller at work. Times are Unix times."""

from typing import Literal

from pydantic import Field

from cardhive.protocol.documents import Hex
from cardhive.protocol.messages.base import Response
from cardhive.protocol.messages.cards import CardState, Worn
from cardhive.protocol.messages.operators import Hold
from cardhive.protocol.messages.tenants import TenantInfo

CardStatus = Literal[
    "ready",
    "starting",
    "leaving",
    "draining",
    "drained",
    "quarantined",
    "failing",
    "missing",
    "unreachable",
    "blank",
    "foreign",
    "retired",
    "empty",
]


class Sample(Response):
    at: float
    answered: float = Field(description="Sealed requests a second.")
    refused: float = Field(description="Those that got an error instead, 429 for one.")
    p50_ms: float | None
    p99_ms: float | None
    slot_hits: float | None = Field(description="The share of requests whose context was warm.")
    waiting: int = Field(description="Requests that waited for a card at that moment.")


class Samples(Response):
    seconds: int = Field(description="Between two samples.")
    samples: list[Sample]


class RackCard(Worn):
    id: Hex | None
    state: CardState | Literal["missing"] = Field(
        description="A card of the hive that no controller has seen in a reader is `missing`."
    )
    status: CardStatus = Field(
        default="starting", description="What its state, hold, error and credits amount to."
    )
    detail: str = Field(default="", description="The status and the credits, for a person to read.")
    cure: str | None = Field(default=None, description="What to do, unless it is ready.")
    member: bool = Field(default=False, description="Whether the transcript has it in service.")
    credits: int | None = Field(default=None, description="When last seen. Null if it never was.")
    hold: Hold | None = None
    controller: str | None = Field(default=None, description="Which has it, on PostgreSQL.")
    reader: str | None = None
    error: str | None = None
    load: float = Field(default=0.0, description="The share of the last sample that it was busy.")
    slots: int = 0
    warm_contexts: int = 0
    faults: int = Field(default=0, description="How often it failed since the controller started.")
    last_fault: str | None = None
    last_checkpoint: int | None = None
    unsigned: int = Field(default=0, description="Commands that wait for its next checkpoint.")


class CardList(Response):
    cards: list[RackCard]


class CardOutcome(Response):
    """What came of an action on a card."""

    status: CardStatus
    credits: int | None
    detail: str = Field(description="All of it, for a person to read.")


class HoldOutcome(Hold, CardOutcome):
    """With the hold in force."""

    placed: bool = Field(description="False if a longer hold was in force, and stays.")


class AuditStatus(Response):
    last_checkpoint: int | None
    unsigned: int = Field(description="Commands that wait for their card's next checkpoint.")
    unstored: int = Field(description="Checkpoints that the database has not taken yet.")
    gaps: int = Field(description="In the stored trail.")
    last_gap: int | None = Field(description="When the newest of them was found.")
    silent_cards: int = Field(description="Members that are away, and may have left further gaps.")


class CustodianInfo(Response):
    name: str
    signing_key: Hex


class HiveSummary(Response):
    fingerprint: Hex
    quorum: int
    custodians: list[CustodianInfo]
    key_version: int
    rotating: bool


class Overview(Response):
    now: int
    started: int
    virtual: bool = Field(description="Whether any card is simulated, and so protects nothing.")
    hive: HiveSummary
    audit: AuditStatus
    cards: list[RackCard]


class TenantUse(TenantInfo):
    suspended: bool
    limit_per_second: int | None
    per_second: float = Field(description="Requests answered in the last sample.")
    answered: int = Field(description="Since the controller started.")
    refused: int
    credits: int | None = Field(description="On all ready cards. Null if it has no purse there.")
    credits_low: bool


class TenantUses(Response):
    tenants: list[TenantUse]
