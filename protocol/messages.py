"""The JSON bodies of the controller's API. Nothing in them is trusted unless it is sealed."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from cardhive.protocol.blob import MAX_BLOB_SIZE, TAIL_SIZE
from cardhive.protocol.channel import MAX_REQUEST_SIZE
from cardhive.protocol.codes import Size
from cardhive.protocol.documents import Base64, Document, Hex, exactly, unsigned
from cardhive.protocol.entries import Draft
from cardhive.protocol.keys import MAX_IMPORTED_PART_SIZE, MAX_PARTS
from cardhive.protocol.trail import MAX_CARDS, CardId, Position

MAX_LABEL_SIZE = 4096
MAX_PAGE = 1000

Version = Annotated[int, unsigned(Size.VERSION)]
Label = Annotated[Base64, Field(max_length=MAX_LABEL_SIZE)]
SealedBlob = Annotated[Base64, Field(max_length=MAX_BLOB_SIZE)]
ImportedPart = Annotated[Base64, Field(max_length=MAX_IMPORTED_PART_SIZE)]
Instance = Annotated[Base64, exactly(Size.INSTANCE)]
Challenge = Annotated[Base64, exactly(Size.CHALLENGE)]
CardState = Literal[
    "starting", "ready", "drained", "quarantined", "blank", "foreign", "retired", "unreachable"
]


class Response(Document):
    """A later controller may add fields."""

    model_config = ConfigDict(extra="ignore")


class Done(Response):
    """There is nothing more to say."""


class Health(Response):
    status: Literal["ok"] = "ok"


class HiveInfo(Response):
    transcript: Base64


class NewTranscript(Document):
    transcript: Base64


class DraftedKeys(Response):
    head: Hex = Field(description="Of the transcript that the draft can follow.")
    manifest: Hex
    draft: Draft


class HiveStatus(Response):
    head: Hex = Field(description="Of the transcript that the controller runs on.")
    key_version: int
    rotating: bool = Field(description="Whether the key version before still opens blobs.")
    cards_behind: int = Field(description="Ready cards that have an earlier manifest.")
    to_reseal: int = Field(description="Objects and contexts under the key version before.")
    damaged: int = Field(description="Further ones, which no card can open.")


class CardInfo(Response):
    id: Hex | None
    state: CardState
    reader: str
    slots: int
    error: str | None
    controller: str | None = Field(default=None, description="Which has it, on PostgreSQL.")


class CardList(Response):
    cards: list[CardInfo]


class NewTenant(Document):
    name: str = Field(min_length=1, max_length=255, pattern=r"^[^\x00-\x1f\x7f]*$")
    record: Base64


class TenantInfo(Response):
    id: Hex
    name: str
    generation: int


class TenantList(Response):
    tenants: list[TenantInfo]


class NewContext(Document):
    order: Base64
    answer: Base64 | None = Field(
        default=None, description="The hive's answer, to restore a context."
    )


class IssuedContext(Response):
    answer: Base64


class Submission(Document):
    request: Annotated[Base64, Field(max_length=MAX_REQUEST_SIZE)]
    instance: Instance | None = Field(
        default=None, description="The instance that the client expects."
    )
    version: Version = Field(default=0, description="The lowest version that the client expects.")
    label: Label = Field(default=b"", description="To be stored with a new or restored object.")
    blob: SealedBlob = Field(default=b"", description="The blob to restore, or a loose exponent.")
    spends: bool = Field(
        default=False, description="Answer 402 if a use of this object could not be paid for."
    )
    parts: list[ImportedPart] | None = Field(
        default=None, max_length=MAX_PARTS, description="Of a key that is being imported."
    )
    source: Annotated[Base64, exactly(Size.OBJECT)] | None = Field(
        default=None, description="The key from which a new one is made."
    )
    key_type: str | None = Field(
        default=None, max_length=16, description="Of a key that is to be generated, as rsa4096."
    )
    avoid: list[CardId] | None = Field(
        default=None, max_length=2, description="Cards that must not answer a request on a key."
    )


class Credits(Response):
    left: int
    low: bool


class Delivery(Response):
    reply: Annotated[Base64, Field(max_length=1024)]
    version: Version = 0
    blob: SealedBlob = Field(default=b"", description="A new object's blob.")
    tail: Annotated[Base64, Field(max_length=TAIL_SIZE)] = Field(
        default=b"", description="The end of an updated token's blob."
    )
    credits: Credits | None = Field(default=None, description="Of the account that paid.")
    key_version: int = Field(default=0, description="Of the hive key that seals the object used.")
    card: Annotated[Hex, Field(max_length=Size.CARD_ID)] = Field(
        default=b"", description="The card that used a key."
    )


class StoredObject(Response):
    id: Hex
    label: Label
    blob: SealedBlob


class ObjectList(Response):
    objects: list[StoredObject]


class SignedOrder(Document):
    order: Base64


class AccountQuery(Document):
    object_id: Annotated[Hex, exactly(Size.OBJECT)] = Field(
        description="An object with a budget of its own, or zeros for the tenant's account."
    )
    challenge: Challenge


class CardStatement(Response):
    card: CardId
    statement: Base64


class Statements(Response):
    statements: list[CardStatement] = Field(max_length=MAX_CARDS)
    low_mark: int


class TrailQuery(Document):
    challenge: Challenge
    after: list[Position] = Field(max_length=MAX_CARDS)


class Archiving(Document):
    before: Annotated[int, unsigned(5)] = Field(description="Unix time.")


class Archive(Response):
    file: str | None = Field(description="On the controller's host. None if nothing was so old.")
    checkpoints: int
