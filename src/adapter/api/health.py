"""Probes. They need no key."""

from adapter.api.call import Call
from adapter.model.errors import ApiError


async def live(call: Call) -> None:
    await call.json({"status": "ok"})


async def ready(call: Call) -> None:
    if call.services.draining:
        raise ApiError(503, "shutting_down", "This server is draining, and takes no new turns.")
    await call.services.db.write(lambda tx: None)  # an empty transaction, through the writer that turns use
    await call.json({"status": "ready"})
