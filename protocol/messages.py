"""The JSON bodies of the controller's API. Nothing in them is trusted unless it is sealed."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from cardhive.protocol.blob import MAX_BLOB_SIZE, TAIL_SIZE, VERSION_MODULUS
from cardhive.protocol.channel import MAX_REQUEST_SIZE
from cardhive.protocol.codes import Size
from cardhive.protocol.documents import Base64, Document, Hex

MAX_LABEL_SIZE = 4096
MAX_PAGE = 1000

Version = Annotated[int, Field(ge=0, lt=VERSION_MODULUS)]
Label = Annotated[Base64, Field(max_length=MAX_LABEL_SIZE)]
SealedBlob = Annotated[Base64, Field(max_length=MAX_BLOB_SIZE)]
Instance = Annotated[Base64, Field(min_length=Size.INSTANCE, max_length=Size.INSTANCE)]
CardState = Literal["starting", "ready", "quarantined", "blank", "foreign"]


class Response(Document):
    """A later controller may add fields."""

    model_config = ConfigDict(extra="ignore")


class Health(Response):
    status: Literal["ok"] = "ok"


class HiveInfo(Response):
    transcript: Base64


class CardInfo(Response):
    id: Hex | None
    state: CardState
    reader: str
    slots: int
    error: str | None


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
    blob: SealedBlob = Field(default=b"", description="The blob to restore.")


class Delivery(Response):
    reply: Annotated[Base64, Field(max_length=1024)]
    version: Version = 0
    blob: SealedBlob = Field(default=b"", description="A new object's blob.")
    tail: Annotated[Base64, Field(max_length=TAIL_SIZE)] = Field(
        default=b"", description="The end of an updated token's blob."
    )


class StoredObject(Response):
    id: Hex
    label: Label
    blob: SealedBlob


class ObjectList(Response):
    objects: list[StoredObject]
