"""Probes. They need no key."""

import asyncio

from adapter.api.call import Call
from adapter.model.errors import ApiError
from adapter.store.errors import StoreError
from adapter.store.removal import backlog
from adapter.wire.shapes import Health

READY_SECONDS = 2


async def live(call: Call) -> None:
    await call.json(Health("ok"))


async def ready(call: Call) -> None:
    if call.services.runs.draining:
        raise ApiError(503, "shutting_down", "This server is draining, and takes no new connections.")
    try:
        async with asyncio.timeout(READY_SECONDS):
            await call.services.db.write(backlog.try_a_write)
    except TimeoutError:
        raise StoreError(f"no commit within {READY_SECONDS} seconds") from None
    await call.json(Health("ready"))
