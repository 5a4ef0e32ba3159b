"""Work that an outlet does while the engine goes on."""

import asyncio
from collections.abc import Awaitable, Callable


class Errand:
    """At most one task at a time. Its fault is the turn's, which meets it at its next entry or at its end."""

    def __init__(self, work: Callable[[], Awaitable[None]]) -> None:
        self.is_busy = False
        """It stays so after a fault or a stop, since the work was left half done."""
        self._work = work
        self._task: asyncio.Task[None] | None = None
        self._fault: Exception | None = None

    def start(self) -> None:
        if not self.is_busy:
            self.is_busy, self._task = True, asyncio.create_task(self._run())

    def check(self) -> None:
        if fault := self._fault:
            self._fault = None
            raise fault

    async def wait(self) -> None:
        if self._task:
            await self._task
        self.check()

    def stop(self) -> None:
        if self._task:
            self._task.cancel()
        self._fault = None

    async def _run(self) -> None:
        try:
            await self._work()
            self.is_busy, self._task = False, None
        except Exception as fault:  # `check` raises it
            self._fault = fault
