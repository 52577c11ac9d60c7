"""The epochs of an updatable key. Each is an object: `ID` at first, then `ID@2`, `ID@3`, and so on.

So the witness knows them as it knows any key, on every gateway and after a rebuild.
"""

import re
from dataclasses import dataclass

from cardhive.client import _input
from cardhive.client._entry import Entry
from cardhive.client._kms.documents import LAST_EPOCH
from cardhive.client._kms.group import Point
from cardhive.client._kms.header import Kind
from cardhive.client._objects import Objects
from cardhive.client._witness import unknown
from cardhive.protocol.codes import Usage
from cardhive.protocol.errors import ConflictError, InvalidInputError

_LATER_EPOCH = re.compile(r"(.+)@([2-9]|[1-9][0-9]{1,8})", re.DOTALL)
_MAX_ID_LENGTH = _input.MAX_TEXT_LENGTH - len(f"@{LAST_EPOCH}")
_KIND_OF: dict[int, Kind] = {Usage.OPRF: Kind.OPRF, Usage.UPDATABLE: Kind.UPDATABLE}
_PAGE = 4


@dataclass(frozen=True)
class Epoch:
    number: int
    entry: Entry

    @property
    def kind(self) -> Kind:
        return _KIND_OF[self.entry.terms[0]]

    @property
    def public_key(self) -> Point:
        return Point.from_pem(self.entry.public_key or "")


def epoch_id(id: str, number: int) -> str:
    return id if number == 1 else f"{id}@{number}"


def is_updatable(entry: Entry) -> bool:
    return entry.terms[0] == Usage.UPDATABLE


async def epochs_of(objects: Objects, id: str) -> list[Epoch]:
    """Oldest first. An OPRF key has one, for good."""
    entry = await objects.witness.find(objects.id_of("key", id))
    first = [Epoch(1, entry)] if entry and not entry.deleting else []
    if first and first[0].entry.terms[0] not in _KIND_OF:
        raise InvalidInputError("this key's usage is neither oprf nor updatable")
    if first and first[0].kind is Kind.OPRF:
        return first
    if first and (later := _LATER_EPOCH.fullmatch(id)):
        raise InvalidInputError(f"that is one epoch of {later[1]!r}: give the id without it")
    if not (epochs := first + await _later_epochs(objects, id)):
        raise unknown("key")
    return epochs


async def updatable_epochs(objects: Objects, id: str) -> list[Epoch]:
    epochs = await epochs_of(objects, id)
    if epochs[0].kind is not Kind.UPDATABLE:
        raise InvalidInputError("this needs an updatable key, and that one's usage is oprf")
    return epochs


async def require_own_id(objects: Objects, id: str, usage: Usage | None) -> None:
    """For a new key. Only a rotation, which the admin signs, may add an epoch to a key."""
    if usage is Usage.UPDATABLE and (len(id) > _MAX_ID_LENGTH or _LATER_EPOCH.fullmatch(id)):
        raise InvalidInputError(
            f"an updatable key's id has at most {_MAX_ID_LENGTH} characters, and does not end in "
            "@ and a number: its later epochs are named so"
        )
    if await _later_epochs(objects, id):
        raise ConflictError("a key with this id exists already, at a later epoch")


async def _later_epochs(objects: Objects, id: str) -> list[Epoch]:
    epochs, after, end = [], f"{id}@", f"{id}@:"  # The colon comes just after the digits.
    while True:
        page = await objects.witness.page("key", after, _PAGE)
        for entry in page:
            named = _LATER_EPOCH.fullmatch(entry.id)
            if named and named[1] == id and is_updatable(entry):
                epochs.append(Epoch(int(named[2]), entry))
        if len(page) < _PAGE or (after := page[-1].id) >= end:
            return sorted(epochs, key=lambda epoch: epoch.number)
