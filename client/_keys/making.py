"""New keys, made by a card or brought in."""

from dataclasses import dataclass, replace

from cardhive.client._entry import Entry
from cardhive.client._keys.records import key_of, with_public
from cardhive.client._kms.epochs import require_own_id
from cardhive.client._names import Label
from cardhive.client._objects import Objects
from cardhive.client._types import Key
from cardhive.protocol import keys
from cardhive.protocol.codes import Flag, ObjectType, Operation, Right, Usage
from cardhive.protocol.keys import Material
from cardhive.protocol.payloads import Creation


@dataclass(frozen=True)
class NewKey:
    """The terms of a key that is yet to be made."""

    id: str
    usage: Usage | None
    """None for the first that its type can have."""
    flags: Flag
    expiry: int

    async def generate(self, objects: Objects, key_type: ObjectType) -> Key:
        objects.session.require(Right.GENERATE)
        await require_own_id(objects, self.id, self.usage)
        creation = self._creation(key_type, keys.USUAL_EXPONENT)
        entry, _ = await objects.create(
            Operation.GENERATE_KEY, self._label, creation, b"", with_public
        )
        return key_of(entry)

    async def bring_in(self, objects: Objects, material: Material) -> Key:
        def complete(entry: Entry, _nothing: bytes) -> Entry:
            return with_public(replace(entry, flags=entry.flags | Flag.IMPORTED), material.public)

        objects.session.require(Right.GENERATE)
        await require_own_id(objects, self.id, self.usage)
        secret, parts = material.packed()
        entry, _ = await objects.create(
            Operation.IMPORT_KEY,
            self._label,
            self._creation(material.type, material.exponent),
            secret,
            complete,
            amend=lambda request: replace(request, parts=parts),
        )
        return key_of(entry)

    @property
    def _label(self) -> Label:
        return Label(kind="key", id=self.id)

    def _creation(self, key_type: ObjectType, exponent: int) -> Creation:
        terms = keys.terms(key_type, self.usage or keys.usages_of(key_type)[0], exponent)
        return Creation(key_type, terms, self.flags, self.expiry)
