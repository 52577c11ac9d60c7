"""The routes that make, show and delete keys."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from cardhive.client import Client, Key
from cardhive.client.names import DEFAULT_GROUP
from cardhive.client.results import KeyType, KeyUsage
from cardhive.gateway.key_files import KeyFileOpener
from cardhive.gateway.paths import After, Id, Limit
from cardhive.gateway.replies import KeyList
from cardhive.gateway.routes.modexp import HexNumber
from cardhive.gateway.routing import NOT_FOUND, TAKEN, Router
from cardhive.gateway.scopes import needs
from cardhive.host.http.app import StrictModel
from cardhive.protocol.attestation import Attestation
from cardhive.protocol.documents import Base64, parse
from cardhive.protocol.errors import InvalidInputError
from cardhive.protocol.keys import NO_ED25519


class NewKey(StrictModel):
    """Give one of `type`, `private_key_pem`, `private_key`, `secret` and `exponent_hex`."""

    id: str = Field(description="Any text of 1 to 255 characters.", examples=["release"])
    usage: KeyUsage
    type: KeyType | None = Field(None, description="Of a key that a card is to make.")
    private_key_pem: str | None = Field(None, description="A key to import, as PEM.")
    private_key: Base64 | None = Field(None, description="A key file to import, in any format.")
    passphrase: str | None = Field(None, description="Of that key, if it is encrypted.")
    secret: Base64 | None = Field(None, description="A key to import, of usage `mac` or `wrap`.")
    exponent_hex: HexNumber | None = Field(None, description="For the usage `modexp`.")
    modulus_hex: HexNumber | None = Field(None, description="Which that exponent is bound to.")
    group: str = Field(DEFAULT_GROUP, description="It is sealed into the key.")
    own_budget: bool = Field(
        False, description="Each use costs a credit granted to this key alone."
    )
    expires_at: int | None = Field(None, description="From this Unix time on, it is refused.")

    @field_validator("type", mode="before")
    @classmethod
    def _is_offered(cls, name: object) -> object:
        if name == "ed25519":
            raise ValueError(NO_ED25519)
        return name

    exportable: bool | None = Field(
        None, description="Whether the admin can ever export it. By default, as the tenant says."
    )

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        sources = [
            self.type,
            self.private_key_pem,
            self.private_key,
            self.secret,
            self.exponent_hex,
        ]
        if sources.count(None) != len(sources) - 1:
            raise ValueError("give one of type, private_key_pem, private_key, secret, exponent_hex")
        if self.passphrase is not None and not (self.private_key or self.private_key_pem):
            raise ValueError("a passphrase goes with private_key_pem or private_key")
        if {self.exponent_hex is None, self.modulus_hex is None} != {self.usage != "modexp"}:
            raise ValueError("exponent_hex and modulus_hex go together, with the usage modexp")
        if self.secret is not None and self.usage not in ("mac", "wrap"):
            raise ValueError("a secret has the usage mac or wrap")
        return self


class Challenge(StrictModel):
    challenge: Base64 | None = Field(None, description="32 bytes from whoever will verify it.")


def routes(client: Client) -> Router:
    router, opener = Router("keys"), KeyFileOpener()

    async def material_of(key: NewKey) -> bytes | str:
        if key.secret is not None:
            return key.secret
        if key.usage in ("mac", "wrap"):
            raise InvalidInputError(f"a key of usage {key.usage} is given as its bare bytes")
        if key.private_key_pem is not None and not key.passphrase:
            return key.private_key_pem
        file = key.private_key or (key.private_key_pem or "").encode(errors="replace")
        return await opener.open(file, (key.passphrase or "").encode(errors="replace"))

    @router.post("", status_code=201, responses=TAKEN)
    @needs("manage-keys")
    async def create_key(key: NewKey) -> Key:
        """Have a card make a key, or import one."""
        terms: dict[str, Any] = {
            "group": key.group,
            "own_budget": key.own_budget,
            "expires_at": key.expires_at,
        }
        terms["exportable"] = key.exportable
        if key.type:
            return await client.generate_key(key.id, key.type, usage=key.usage, **terms)
        if key.modulus_hex and key.exponent_hex:
            numbers = int(key.modulus_hex, 16), int(key.exponent_hex, 16)
            return await client.import_exponent(key.id, *numbers, **terms)
        return await client.import_key(key.id, await material_of(key), usage=key.usage, **terms)

    @router.get("")
    @needs("read")
    async def list_keys(after: After = None, limit: Limit = 100) -> KeyList:
        """The keys, in order of id."""
        page = await client.list_keys(after=after, limit=limit)
        return KeyList(page.items, page.next)

    @router.get("/{id}", responses=NOT_FOUND)
    @needs("read")
    async def get_key(id: Id) -> Key:
        """A key's type, usage and public half."""
        return await client.get_key(id)

    @router.post("/{id}/attest", responses=NOT_FOUND)
    @needs("read")
    async def attest_key(id: Id, given: Challenge | None = None) -> Attestation:
        """A card's statement that the key was made inside the hive."""
        document = await client.attest_key(id, challenge=given.challenge if given else None)
        return parse(Attestation, document, "the attestation")

    @router.post("/{id}/disable", status_code=204, responses=NOT_FOUND)
    @needs("manage-keys")
    async def disable_key(id: Id) -> None:
        """Refuse every use of a key until it is enabled."""
        await client.disable_key(id)

    @router.post("/{id}/enable", status_code=204, responses=NOT_FOUND)
    @needs("manage-keys")
    async def enable_key(id: Id) -> None:
        """Let a disabled key be used again."""
        await client.enable_key(id)

    @router.delete("/{id}", status_code=204, responses=NOT_FOUND)
    @needs("manage-keys")
    async def delete_key(id: Id) -> None:
        """Delete a key, and free its id. For 7 days, the admin can bring it back."""
        await client.delete_key(id)

    return router
