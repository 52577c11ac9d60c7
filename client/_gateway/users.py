"""The routes that go by user: /v1/logins, and the recovery codes under /v1/users."""

from dataclasses import dataclass, field

from pydantic import Field

from cardhive.client import Client, Login
from cardhive.client._gateway.paths import Id
from cardhive.client._gateway.routing import METERED_USE, Router
from cardhive.host.web import StrictModel


class Attempt(StrictModel):
    user: str | None = Field(None, examples=["alice"])
    token: str | None = Field(None, description="Try only the token with this id.")
    password: str = Field(description="The PIN, if there is one, and then the code.")


class Issuing(StrictModel):
    count: int = Field(10, description="At most 20.")
    pin: str | None = Field(None, description="Must then be typed before each code.")


class ScratchCodes(StrictModel):
    codes: list[str] = Field(description="At most 20, each of 8 to 64 letters and digits.")
    pin: str | None = Field(None, description="Must then be typed before each code.")


@dataclass(frozen=True)
class IssuedCodes:
    """They cannot be had a second time."""

    codes: list[str] = field(repr=False)


@dataclass(frozen=True)
class AddedCodes:
    added: int


@dataclass(frozen=True)
class CodesLeft:
    """Those that are neither spent nor locked."""

    left: int


def login_routes(client: Client) -> Router:
    router = Router("logins")

    @router.post("", responses=METERED_USE)
    async def login(attempt: Attempt) -> Login:
        """Try a password on a user's tokens and recovery codes. A wrong one gets 200 too."""
        return await client.login(attempt.user, attempt.password, token=attempt.token)

    return router


def recovery_routes(client: Client) -> Router:
    router = Router("users")

    @router.post("/{id}/recovery-codes", status_code=201)
    async def issue_recovery_codes(id: Id, issuing: Issuing) -> IssuedCodes:
        """Replace a user's recovery codes by new ones."""
        return IssuedCodes(await client.issue_recovery_codes(id, **issuing.model_dump()))

    @router.put("/{id}/recovery-codes")
    async def import_recovery_codes(id: Id, scratch: ScratchCodes) -> AddedCodes:
        """Bring a user's scratch codes along. A second call adds none."""
        return AddedCodes(await client.import_recovery_codes(id, scratch.codes, pin=scratch.pin))

    @router.get("/{id}/recovery-codes")
    async def count_recovery_codes(id: Id) -> CodesLeft:
        """How many recovery codes a user has left."""
        return CodesLeft(await client.count_recovery_codes(id))

    @router.delete("/{id}/recovery-codes", status_code=204)
    async def revoke_recovery_codes(id: Id) -> None:
        """Delete all of a user's recovery codes."""
        await client.revoke_recovery_codes(id)

    return router
