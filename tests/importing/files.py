from cardhive.client._import.plan import make_plan
from cardhive.client._import.store import store


async def imported(client, findings, *, with_deleted=False):
    plan = await make_plan(client._objects, findings, with_deleted=with_deleted)
    await store(client, plan, lambda: None)
    return plan
