"""Stores the files that an agent makes. They are staged until their turn's end is committed."""

from adapter.model.transcript import FileRef
from adapter.store import saving
from adapter.store.database import Database
from adapter.store.queries import files
from adapter.store.records import Thread
from adapter.turns.gate import Admission


class MadeFiles:
    def __init__(self, db: Database, admission: Admission, thread: Thread) -> None:
        self.staged: list[FileRef] = []
        self._db = db
        self._admit = admission.admit_made_file
        self._thread = thread

    async def stage(self, file: FileRef, data: bytes) -> None:
        """Raises `ApiError` if the caller has no room for it."""
        if self._admit:
            await self._admit(file)
        self.staged.append(file)
        staging = files.Staging.of_thread(self._thread, self._thread.head_id)
        starts = range(0, len(data) or 1, files.CHUNK_BYTES)
        await saving.stage_file(
            self._db, staging, file.id, (data[at : at + files.CHUNK_BYTES] for at in starts)
        )
