"""The routes that tenants call."""

import time
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request

from cardhive.controller.service import Controller
from cardhive.controller.store import Row
from cardhive.protocol.codes import Size
from cardhive.protocol.errors import CardhiveError, NotFoundError
from cardhive.protocol.messages import (
    MAX_PAGE,
    Delivery,
    Done,
    IssuedContext,
    NewContext,
    ObjectList,
    SignedOrder,
    StoredObject,
    Submission,
)

PATHS_FOR_CONTEXTS = ("/v1/requests", "/v1/objects")
PATHS_FOR_ORDERS = ("/v1/contexts", "/v1/rotations")
"""These take no token: the admin's signature in the body authorises them."""

_OBJECT_ID = f"[0-9a-f]{{{2 * Size.OBJECT}}}"
TenantId = Annotated[str, Path(pattern=f"^[0-9a-f]{{{2 * Size.TENANT}}}$")]


def routes(controller: Controller) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["tenants"])
    store = controller.objects.store

    @router.post("/requests", response_model_exclude_defaults=True)
    async def submit(submission: Submission, request: Request) -> Delivery:
        """Have a card answer a sealed request."""
        caller, arrival = request.state.caller, time.monotonic()
        try:
            controller.limits.take(caller.tenant)
            delivery = await controller.objects.submit(caller, submission)
        except CardhiveError:
            controller.history.note_refusal(caller.tenant)
            raise
        controller.history.note_answer(caller.tenant, time.monotonic() - arrival)
        return delivery

    @router.post("/contexts")
    async def add_context(context: NewContext) -> IssuedContext:
        """Make a context on the admin's order, or restore one."""
        answer = await controller.contexts.add(context.order, context.answer)
        return IssuedContext(answer=answer)

    @router.post("/rotations")
    async def rotate(rotation: SignedOrder) -> Done:
        """Serve the order's generation from now on, and carry the tenant's credits into it."""
        await controller.desk.carry(await controller.tenants.rotate(rotation.order))
        return Done()

    @router.get("/rotations/{tenant}")
    async def last_rotation(tenant: TenantId) -> SignedOrder:
        """The last order to rotate that the tenant's admin signed."""
        order = controller.tenants.rotation_of(bytes.fromhex(tenant))
        if order is None:
            raise NotFoundError("no rotation of this tenant is known")
        return SignedOrder(order=order.encode())

    @router.get("/objects")
    async def list_objects(
        request: Request,
        after: Annotated[str, Query(pattern=f"^({_OBJECT_ID})?$")] = "",
        limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 100,
    ) -> ObjectList:
        """The tenant's sealed objects, in order of id."""
        rows = await store.page(request.state.caller.tenant, bytes.fromhex(after), limit)
        return ObjectList(objects=[_stored(row) for row in rows])

    @router.get("/objects/{object_id}")
    async def show_object(
        request: Request, object_id: Annotated[str, Path(pattern=f"^{_OBJECT_ID}$")]
    ) -> StoredObject:
        """One sealed object."""
        row = await store.find(request.state.caller.tenant, bytes.fromhex(object_id))
        if row is None:
            raise NotFoundError("there is no such object")
        return _stored(row)

    return router


def _stored(row: Row) -> StoredObject:
    return StoredObject(id=row.id, label=row.label, blob=row.blob)
