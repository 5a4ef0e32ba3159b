"""Work that goes on behind the requests."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import structlog

from adapter.store.errors import StoreError

log = structlog.get_logger()
RETRY_SECONDS = 1


class Background:
    """Runs tasks that nobody awaits, logs their faults, and ends them at shutdown."""

    def __init__(self) -> None:
        self._once: set[asyncio.Task[None]] = set()
        self._repeated: list[asyncio.Task[None]] = []

    def start(self, work: Coroutine[Any, Any, object]) -> None:
        task = asyncio.create_task(logged(work), context=contextvars.Context())  # it is no request's
        self._once.add(task)
        task.add_done_callback(self._once.discard)

    def repeat(self, seconds: float, work: Callable[[], Awaitable[object]]) -> None:
        """Runs `work` now and after each pause, whatever became of the last time."""

        async def forever() -> None:
            while True:
                await logged(work())
                await asyncio.sleep(seconds)

        self._repeated.append(asyncio.create_task(forever()))

    async def close(self, seconds: float = 2) -> None:
        if self._once:
            await asyncio.wait(self._once, timeout=seconds)
        tasks = [*self._once, *self._repeated]
        for task in tasks:
            task.cancel()
        if tasks:  # a driver that is cancelled may first wait for a database that hangs
            await asyncio.wait(tasks, timeout=seconds)


async def until_stored(write: Callable[[], Awaitable[object]]) -> None:
    """Repeats a write until the store takes it."""
    while True:
        try:
            await write()
            return
        except StoreError:
            await asyncio.sleep(RETRY_SECONDS)


async def logged(work: Awaitable[object]) -> None:
    """Awaits work whose failure is only for the log."""
    try:
        await work
    except StoreError as error:
        log.warning("store_unavailable", detail=str(error))
    except Exception:  # the edge of a task that nobody awaits
        log.exception("chore_failed")
