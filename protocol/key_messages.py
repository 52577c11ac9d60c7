"""The bodies of the controller's routes about what cards can do, and what they got wrong."""

from pydantic import Field

from cardhive.protocol.documents import Document
from cardhive.protocol.messages import Response
from cardhive.protocol.trail import CardId


class Capabilities(Response):
    cards: int = Field(description="That are ready.")
    key_types: dict[str, int] = Field(description="How many of them can use each type of key.")


class CardReport(Document):
    card: CardId = Field(description="A card whose result was wrong.")
