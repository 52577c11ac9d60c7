"""Sealed requests: find the blob, have a card answer, commit, and only then reply."""

import logging
from contextlib import AbstractAsyncContextManager
from dataclasses import replace

from cardhive.controller.credits.keeper import CreditKeeper
from cardhive.controller.pool import Pool
from cardhive.controller.store import ObjectStore, Row
from cardhive.controller.work import Caller, CardRequest, reseal_object
from cardhive.protocol import blob as blobs
from cardhive.protocol.batch import Answer
from cardhive.protocol.card import CardError
from cardhive.protocol.channel import SealedRequest
from cardhive.protocol.codes import Effect, Flag, Operation, Size, Status
from cardhive.protocol.errors import (
    ConflictError,
    IntegrityError,
    InvalidInputError,
    NotFoundError,
)
from cardhive.protocol.keys import WARM_TYPES
from cardhive.protocol.messages import Credits, Delivery, Submission

_log = logging.getLogger(__name__)


class DamagedBlobError(IntegrityError):
    def __init__(self) -> None:
        super().__init__(
            "the stored blob is damaged, of another object, or under a hive key that was dropped: "
            "`cardhive tenant restore` puts back the witness's copy"
        )


class Objects:
    def __init__(self, store: ObjectStore, pool: Pool, credits: CreditKeeper) -> None:
        self.store = store
        self._pool = pool
        self._credits = credits

    def turn(self, tenant: bytes, object_id: bytes) -> AbstractAsyncContextManager[None]:
        """While it lasts, nobody anywhere is between reading this object and writing it."""
        return self.store.locks.hold((tenant, object_id))

    async def submit(self, caller: Caller, submission: Submission) -> Delivery:
        request = SealedRequest.decode(submission.request)
        if request.operation is Operation.RANDOM:
            return Delivery(reply=(await self._ask(CardRequest(caller, request))).reply)
        if request.operation is Operation.PREPARE_MODEXP:
            answer = await self._make(_making(caller, request, submission))
            return Delivery(reply=answer.reply, blob=answer.blob)
        if request.operation is Operation.MODEXP and submission.blob:
            return await self._use(caller, request, _loose(caller, request, submission), submission)
        # Using a key changes nothing, so any number of cards may do it at once.
        if request.operation.is_long and not request.operation.creates:
            row = await self.store.find(caller.tenant, request.object_id)
            return await self._use_stored(caller, request, row, submission)
        async with self.turn(caller.tenant, request.object_id):
            row = await self.store.find(caller.tenant, request.object_id)
            if row and row.request_tag == request.tag:
                return _delivery(request, row)
            if request.operation.creates:
                return await self._create(caller, request, row, submission)
            if request.operation is Operation.RESTORE:
                return await self._restore(caller, request, row, submission)
            return await self._use_stored(caller, request, row, submission)

    async def _use_stored(
        self, caller: Caller, request: SealedRequest, row: Row | None, submission: Submission
    ) -> Delivery:
        """A damaged blob counts as missing, so that its client sends the witness's copy."""
        try:
            return await self._use(caller, request, _as_expected(row, submission), submission)
        except DamagedBlobError:
            # Told so, these would go on as if the row were gone.
            if request.operation is Operation.DELETE or submission.instance is None:
                raise
            _log.warning("a stored blob of tenant %s is damaged", caller.tenant.hex())
            raise NotFoundError("the stored blob is damaged") from None

    async def _use(
        self, caller: Caller, request: SealedRequest, row: Row, submission: Submission
    ) -> Delivery:
        work = _about(caller, request, row.blob, row.instance)
        if submission.avoid and request.operation.is_long:
            work = replace(work, avoid=frozenset(submission.avoid))
        if submission.spends and work.payer:
            await self._credits.require_credit(work.payer)
        answer = await self._ask(work)
        credits = self._credits.outlook(work.account) if work.account else None
        if answer.effect is Effect.UPDATE:
            version = (row.version + 1) % blobs.VERSION_MODULUS
            blob = blobs.updated(row.blob, version, answer.blob)
            new = replace(
                row, version=version, blob=blob, request_tag=request.tag, reply=answer.reply
            )
            await self.store.update(row, new)
            return _delivery(request, new, credits)
        if answer.effect is Effect.DELETE and request.operation is Operation.DELETE:
            await self.store.delete(row)
        key_version = blobs.key_version_of(row.blob)
        return Delivery(
            reply=answer.reply, credits=credits, key_version=key_version, card=answer.card
        )

    async def _create(
        self, caller: Caller, request: SealedRequest, row: Row | None, submission: Submission
    ) -> Delivery:
        if row:
            raise ConflictError("an object with this id exists already")
        work = _making(caller, request, submission)
        if request.operation is Operation.RESCALE:
            source = await self.store.find(caller.tenant, submission.source or b"")
            if source is None:
                raise NotFoundError("there is no such key to start from")
            work = replace(_about(caller, request, source.blob), key_id=source.id)
            if not work.parts:
                raise InvalidInputError("the object to start from is not an updatable key")
        answer = await self._make(work)
        if answer.effect is not Effect.CREATE:
            return Delivery(reply=answer.reply)
        new = _row(caller, request, answer, answer.blob, submission.label)
        await self.store.put(None, new)
        return _delivery(request, new)

    async def _make(self, work: CardRequest) -> Answer:
        answer = await self._ask(work)
        try:
            if answer.effect is Effect.CREATE:
                blobs.split(answer.blob)
        except InvalidInputError:
            raise InvalidInputError(
                "the new blob, or a part of the key, is missing or altered"
            ) from None
        return answer

    async def _restore(
        self, caller: Caller, request: SealedRequest, row: Row | None, submission: Submission
    ) -> Delivery:
        """A client's copy replaces ours only if ours is older, damaged or of a past instance."""
        if row and row.instance == submission.instance:
            offered = blobs.Header.of(submission.blob).version
            if row.version >= offered and (answer := await self._vouch(caller, request, row)):
                return Delivery(reply=answer.reply)
        answer = await self._examine(caller, request, submission.blob)
        if answer.effect is Effect.RESTORE:
            if answer.instance != submission.instance:
                raise InvalidInputError("the blob is not of the instance that the request names")
            new = _row(caller, request, answer, submission.blob, submission.label)
            await self.store.put(row, new)
        return Delivery(reply=answer.reply)

    async def _vouch(self, caller: Caller, request: SealedRequest, row: Row) -> Answer | None:
        try:
            return await self._examine(caller, request, row.blob)
        except DamagedBlobError:
            return None

    async def _examine(self, caller: Caller, request: SealedRequest, blob: bytes) -> Answer:
        """RESTORE opens only a key's head. Resealing opens its parts too."""
        work = _about(caller, request, blob)
        answer = await self._ask(work)
        if work.parts and not await self._pool.on_any_card(
            caller.tenant, lambda card: reseal_object(card, caller.tenant, request.object_id, blob)
        ):
            raise DamagedBlobError
        return answer

    async def _ask(self, work: CardRequest) -> Answer:
        answer = await self._credits.execute(work)
        if isinstance(answer, Answer):
            return answer
        if answer in (Status.BAD_BLOB, Status.KEY_COLD):
            raise DamagedBlobError
        if answer == Status.BAD_REQUEST:
            raise InvalidInputError("the request was altered, or sealed for something else")
        raise IntegrityError(str(CardError(answer)))


def _about(
    caller: Caller, request: SealedRequest, blob: bytes, instance: bytes = b""
) -> CardRequest:
    try:
        head, parts = blobs.split(blob)
    except InvalidInputError:
        raise DamagedBlobError from None
    key_type = blobs.Header.of(head).type if parts and request.operation.uses_warm_key else None
    return CardRequest(caller, request, head, parts, instance, key_type=key_type)


def _making(caller: Caller, request: SealedRequest, submission: Submission) -> CardRequest:
    """Any card can import any key, but it makes only the types that it can use."""
    key_type = next((it for it in WARM_TYPES if it.name.lower() == submission.key_type), None)
    return CardRequest(caller, request, imported_parts=submission.parts or (), key_type=key_type)


def _loose(caller: Caller, request: SealedRequest, submission: Submission) -> Row:
    """Any other blob must come from the store, so that a deleted key stays deleted."""
    if Flag.LOOSE not in blobs.Header.of(submission.blob).flags:
        raise InvalidInputError("only a loose exponent comes with its request")
    # Its audit record names no instance.
    no_instance = bytes(Size.INSTANCE)
    return Row(caller.tenant, request.object_id, no_instance, 0, submission.blob, b"", b"", b"")


def _as_expected(row: Row | None, submission: Submission) -> Row:
    """After a restore from backup, this is what tells a client to send its own copy."""
    if row is None or submission.instance not in (None, row.instance):
        raise NotFoundError("there is no such object")
    if row.version < submission.version:
        raise NotFoundError("the object is stored at an older version")
    return row


def _row(caller: Caller, request: SealedRequest, answer: Answer, blob: bytes, label: bytes) -> Row:
    return Row(
        tenant=caller.tenant,
        id=request.object_id,
        instance=answer.instance,
        version=blobs.Header.of(blob).version,
        blob=blob,
        label=label,
        request_tag=request.tag,
        reply=answer.reply,
    )


def _delivery(request: SealedRequest, row: Row, credits: Credits | None = None) -> Delivery:
    """The reply to the request that made `row` what it is."""
    if request.operation.creates:
        return Delivery(reply=row.reply, blob=row.blob)
    if request.operation is Operation.RESTORE:
        return Delivery(reply=row.reply)
    return Delivery(
        reply=row.reply,
        version=row.version,
        tail=row.blob[-blobs.TAIL_SIZE :],
        credits=credits,
        key_version=blobs.key_version_of(row.blob),
    )
