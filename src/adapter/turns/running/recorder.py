"""The last outlet of a turn's output."""

from collections.abc import Awaitable, Callable

from adapter.model.outlet import LastOutlet
from adapter.model.transcript import FileRef
from adapter.turns.journal import Journal


class Recorder(LastOutlet):
    """Adds entries to the journal, and has files staged until the turn's end is committed."""

    def __init__(
        self, journal: Journal, stage_file: Callable[[str, bytes], Awaitable[None]] | None = None
    ) -> None:
        self.add = journal.add  # type: ignore[method-assign]
        self.entries = journal.entries
        self.files: list[FileRef] = []
        self._stage_file = stage_file

    async def add_file(self, file: FileRef, data: bytes) -> None:
        self.files.append(file)
        if self._stage_file:
            await self._stage_file(file.id, data)
