"""Work that an outlet does while the engine goes on."""

import asyncio
from collections.abc import Awaitable, Callable


class Errand:
    """At most one task at a time. Its fault is the turn's, which meets it at its next entry or at its end."""

    def __init__(self) -> None:
        self.is_busy = False
        """It stays so after a fault or a stop, since the work was left half done."""
        self._task: asyncio.Task[None] | None = None
        self._fault: Exception | None = None

    def start(self, work: Callable[[], Awaitable[None]]) -> None:
        if not self.is_busy:
            self.is_busy, self._task = True, asyncio.create_task(self._run(work))

    def check(self) -> None:
        if self._fault:
            try:
                raise self._fault
            finally:
                self._fault = None

    async def wait(self) -> None:
        """A cancel of the turn ends the wait, and not the work."""
        if self._task:
            await asyncio.wait([self._task])
        self.check()

    def stop(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = self._fault = None

    async def _run(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
            self.is_busy = False
        except Exception as fault:  # `check` raises it
            self._fault = fault
        self._task = None
