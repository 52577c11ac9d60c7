"""The SDK's methods for oblivious key management."""

from abc import ABC, abstractmethod

from cardhive.client._kms.service import Kms
from cardhive.client._kms.updatable import DataKey
from cardhive.client._objects import Objects


class KmsMethods(ABC):
    @property
    @abstractmethod
    def _objects(self) -> Objects: ...

    async def evaluate(self, id: str, element: bytes) -> bytes:
        """An OPRF key times a SEC1 point, compressed. This is RFC 9497's BlindEvaluate."""
        return await Kms(self._objects).evaluate(id, element)

    async def wrap_data_key(self, id: str, object_id: bytes | str | None = None) -> DataKey:
        """A data key to encrypt with, which the hive never sees.

        An OPRF key gives the OPRF of `object_id`, checked against its public half. An updatable
        key takes no `object_id` and asks no card, and gives a new key with its `wrapped` form.
        """
        return await Kms(self._objects).wrap(id, object_id)

    async def unwrap_data_key(
        self, id: str, object_id: bytes | str | None = None, *, wrapped: bytes | None = None
    ) -> bytes:
        """That data key again: from `object_id` for an OPRF key, else from `wrapped`."""
        return await Kms(self._objects).unwrap(id, object_id, wrapped)
