"""The outlet of a rule that only watches."""

import contextlib
from collections.abc import Callable

from adapter.model.errors import ApiError
from adapter.model.events import Done
from adapter.model.outlet import LastOutlet, Outlet, Settled
from adapter.model.transcript import FileRef
from adapter.turns.background import Background


class Audit(Outlet):
    """Passes everything on at once. The rule's own outlet gets a copy, and what that gives goes nowhere."""

    def __init__(
        self, onward: Outlet, of_the_rule: Callable[[Outlet], Outlet], background: Background
    ) -> None:
        super().__init__(onward)
        self._watching = of_the_rule(LastOutlet())
        self._background = background
        self._files: list[tuple[FileRef, bytes]] = []
        self._has_finished = False

    def add(self, entry: Settled) -> None:
        self.onward.add(entry)
        self._watching.add(entry)

    async def add_file(self, file: FileRef, data: bytes) -> None:
        self._files.append((file, data))
        await self.onward.add_file(file, data)

    async def finish(self, done: Done) -> Done:
        self._has_finished = True
        self._background.start(self._finish_watching(done))
        return await self.onward.finish(done)

    def fall_silent(self) -> None:
        if not self._has_finished:
            self._watching.fall_silent()
        super().fall_silent()

    async def _finish_watching(self, done: Done) -> None:
        with contextlib.suppress(ApiError):  # the log has its cause
            while self._files:
                await self._watching.add_file(*self._files.pop(0))
            await self._watching.finish(done)
