"""The routes that go by user: /v1/logins, and /v1/users with their recovery codes."""

from dataclasses import dataclass, field

from pydantic import Field

from cardhive.client import Client, Login, User
from cardhive.gateway.paths import After, Id, Limit
from cardhive.gateway.replies import UserList
from cardhive.gateway.routing import METERED_USE, NOT_FOUND, Router
from cardhive.gateway.scopes import needs
from cardhive.host.http.app import StrictModel


class Attempt(StrictModel):
    user: str | None = Field(None, examples=["alice"])
    token: str | None = Field(None, description="Try only the token with this id.")
    realm: str | None = Field(None, description="Unless it is the default, means USER@REALM.")
    password: str = Field(description="The PIN, if there is one, and then the code.")


class Issuing(StrictModel):
    count: int = Field(10, description="At most 20.")
    pin: str | None = Field(None, description="Must then be typed before each code.")


class ScratchCodes(StrictModel):
    codes: list[str] = Field(description="At most 20, each of 8 to 64 letters and digits.")
    pin: str | None = Field(None, description="Must then be typed before each code.")
    with_deleted: bool = Field(
        False, description="Also after a list was revoked. Spent codes are then good again."
    )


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
    @needs("verify")
    async def login(attempt: Attempt) -> Login:
        """Try a password on a user's tokens and recovery codes. A wrong one gets 200 too."""
        return await client.login(**attempt.model_dump())

    return router


def routes(client: Client) -> Router:
    router = Router("users")

    @router.get("")
    @needs("read")
    async def list_users(after: After = None, limit: Limit = 100) -> UserList:
        """Those with a token or a recovery code, in order of name and then of realm."""
        page = await client.list_users(after=after, limit=limit)
        return UserList(page.items, page.next)

    @router.get("/{id}", responses=NOT_FOUND)
    @needs("read")
    async def get_user(id: Id) -> User:
        """A user's tokens, and how many recovery codes are left."""
        return await client.get_user(id)

    @router.delete("/{id}", status_code=204, responses=NOT_FOUND)
    @needs("enrol")
    async def remove_user(id: Id) -> None:
        """Delete all tokens, recovery codes and invitations. They are refused even after a 503."""
        await client.remove_user(id)

    @router.post("/{id}/recovery-codes", status_code=201)
    @needs("recovery")
    async def issue_recovery_codes(id: Id, issuing: Issuing | None = None) -> IssuedCodes:
        """Replace a user's recovery codes by new ones."""
        terms = issuing.model_dump() if issuing else {}
        return IssuedCodes(await client.issue_recovery_codes(id, **terms))

    @router.put("/{id}/recovery-codes")
    @needs("recovery")
    async def import_recovery_codes(id: Id, scratch: ScratchCodes) -> AddedCodes:
        """Bring a user's scratch codes along. A second call adds none."""
        return AddedCodes(await client.import_recovery_codes(id, **scratch.model_dump()))

    @router.get("/{id}/recovery-codes")
    @needs("read")
    async def count_recovery_codes(id: Id) -> CodesLeft:
        """How many recovery codes a user has left."""
        return CodesLeft(await client.count_recovery_codes(id))

    @router.delete("/{id}/recovery-codes", status_code=204)
    @needs("recovery")
    async def revoke_recovery_codes(id: Id) -> None:
        """Delete all of a user's recovery codes."""
        await client.revoke_recovery_codes(id)

    return router
