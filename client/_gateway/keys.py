"""The routes under /v1/keys."""

from typing import get_args

from pydantic import Field, model_validator

from cardhive.client import Client, Key
from cardhive.client._gateway.paths import After, Id, Limit
from cardhive.client._gateway.replies import KeyList, Signature
from cardhive.client._gateway.routing import METERED_USE, NOT_FOUND, TAKEN, Router
from cardhive.client._types import KeyType, KeyUsage, SignatureHash, SignatureScheme
from cardhive.host.web import StrictModel
from cardhive.protocol.documents import Base64


class NewKey(StrictModel):
    id: str = Field(description="Any text of 1 to 255 characters.", examples=["release"])
    type: KeyType
    usage: KeyUsage
    own_budget: bool = Field(
        False, description="Each use costs a credit granted to this key alone."
    )
    expires_at: int | None = Field(None, description="From this Unix time on, it signs nothing.")

    @model_validator(mode="before")
    @classmethod
    def _refuse_import(cls, fields: object) -> object:
        if isinstance(fields, dict) and "private_key_pem" in fields:
            types = ", ".join(get_args(KeyType))
            raise ValueError(f"keys cannot be imported. A card makes them, of type: {types}")
        return fields


class Signing(StrictModel):
    scheme: SignatureScheme
    hash: SignatureHash
    digest: Base64 = Field(description="The message's digest under `hash`.")


def routes(client: Client) -> Router:
    router = Router("keys")

    @router.post("/{id}/sign", responses=METERED_USE)
    async def sign(id: Id, signing: Signing) -> Signature:
        """Have a card pad and sign a digest."""
        return Signature(
            await client.sign(id, signing.digest, scheme=signing.scheme, hash=signing.hash)
        )

    @router.post("", status_code=201, responses=TAKEN)
    async def generate_key(key: NewKey) -> Key:
        """Have a card make a key. Its private half never exists outside cards."""
        return await client.generate_key(**key.model_dump())

    @router.get("")
    async def list_keys(after: After = None, limit: Limit = 100) -> KeyList:
        """The keys, in order of id."""
        page = await client.list_keys(after=after, limit=limit)
        return KeyList(page.items, page.next)

    @router.get("/{id}", responses=NOT_FOUND)
    async def get_key(id: Id) -> Key:
        """A key's type, usage and public half."""
        return await client.get_key(id)

    @router.delete("/{id}", status_code=204, responses=NOT_FOUND)
    async def delete_key(id: Id) -> None:
        """Delete a key for good. Its id may be used again."""
        await client.delete_key(id)

    return router
