"""Disabling a token, in a way that outlasts the witness.

The witness alone refuses a disabled token. But a card also makes a mark, an object named after
the token's instance, which enabling deletes. A rebuild finds the mark at the controller, or else
in the audit trail.
"""

from dataclasses import replace

from cardhive.client._entry import Entry
from cardhive.client._names import Label
from cardhive.client._objects import Objects, clock
from cardhive.client._tally import Tally
from cardhive.client._tokens import Tokens
from cardhive.protocol.codes import Hash, ObjectType, Right
from cardhive.protocol.errors import (
    CardhiveError,
    NotFoundError,
    UnavailableError,
)
from cardhive.protocol.payloads import Creation, Policy

_POLICY = Policy(Hash.SHA1, digits=6, window=0, backoff_after=0, lock_after=0)


class Marks:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    async def disable(self, name: str) -> None:
        self._objects.session.require(Right.ENROL)
        async with self._objects.hold("token", name) as token:
            await self.set_disabled(token, True)
            mark = await self._objects.witness.find(self._mark_id(token))
            if (mark and not mark.deleting) or token.has_expired(clock()):
                return
            label = Label(kind="mark", id=token.instance.hex(), user=token.user)
            creation = Creation(ObjectType.HOTP, _POLICY.encode(), expiry=token.expiry)
            try:
                await Tokens(self._objects).enrol(label, creation, bytes(20), 0, None, "")
            except CardhiveError as error:
                raise UnavailableError(
                    f"the token is disabled, but no card has recorded that: try again ({error})"
                ) from None

    async def enable(self, name: str) -> None:
        self._objects.session.require(Right.UNLOCK)
        self._objects.session.require(Right.DELETE)
        async with self._objects.hold("token", name) as token:
            if token.disabled:
                await self._remove(token)
                await self.set_disabled(token, False)

    async def delete_token(self, name: str) -> None:
        token = await self._objects.witness.find(self._objects.id_of("token", name))
        await self._objects.delete("token", name)
        if token and token.disabled:
            await self._remove(token)

    async def set_disabled(self, token: Entry, disabled: bool) -> None:
        await self._objects.witness.change(token, lambda it: (replace(it, disabled=disabled), None))

    async def is_marked(self, token: Entry, tally: Tally) -> bool:
        mark_id = self._mark_id(token)
        if tally.has_living_token(mark_id):
            return True
        mark = await self._objects.witness.find(mark_id)
        return bool(mark and not (mark.deleting or tally.history(mark_id, mark.instance).deleted))

    def _mark_id(self, token: Entry) -> bytes:
        return self._objects.id_of("mark", token.instance.hex())

    async def _remove(self, token: Entry) -> None:
        try:
            await self._objects.delete("mark", token.instance.hex())
        except NotFoundError:
            # A card may have made one whose reply was lost.
            await self._objects.clear_away(self._mark_id(token))
