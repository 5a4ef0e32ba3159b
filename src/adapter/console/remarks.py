"""What the playground needs to know of a turn, and cannot tell from a caller's events."""

import contextlib
from typing import Any

from adapter.store.database import Database
from adapter.store.errors import StoreError
from adapter.store.queries import threads
from adapter.turns.journal import Journal
from adapter.turns.planning import outputs
from adapter.wire.output import Output


class Remarks:
    """`{"progress": INDEX}` says that a reasoning item is a report of progress.

    `{"still_waits": true}` says that the turn failed before the engine took its approvals or outputs.
    """

    def __init__(self, db: Database, journal: Journal) -> None:
        self._db = db
        self._journal = journal
        self._output = Output(journal.header)
        self._entries_read = 0

    async def take(self) -> list[dict[str, Any]]:
        """Those that are new."""
        output, entries = self._output, self._journal.entries[self._entries_read :]
        items_before = len(output.items)
        self._entries_read += len(entries)
        output.feed(entries)
        found = [{"progress": item.index} for item in output.items[items_before:] if item.is_progress]
        if entries and output.end and output.end.status == "failed" and await self._thread_waits():
            found.append({"still_waits": True})
        return found

    async def _thread_waits(self) -> bool:
        with contextlib.suppress(StoreError):  # the failure itself must still be told
            if thread := await self._db.peek(threads.get, self._journal.header.thread_id):
                return bool(thread.engine_state.awaits_approval or outputs.waiting(thread))
        return False
