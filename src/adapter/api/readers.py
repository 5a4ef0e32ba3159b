"""Gives all who read one response the same journal, and counts it once among the bytes in flight."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from adapter.model.pieces import PIECE_BYTES, is_small, memory_of
from adapter.model.room import REQUEST_BYTES, Hold, Room
from adapter.turns.attendance import Attendance
from adapter.turns.journal import Journal
from adapter.turns.service import Turns

# A reader keeps a reference to each delta, and a few pieces on their way to its socket.
BYTES_PER_ENTRY = 8
WRITING_BYTES = 4 * PIECE_BYTES


@dataclass(slots=True)
class _Reading:
    loading: asyncio.Lock = field(default_factory=asyncio.Lock)
    journal: Journal | None = None
    readers: int = 0


class Readers:
    def __init__(self, turns: Turns, room: Room) -> None:
        self._turns = turns
        self._room = room
        self._readings: dict[str, _Reading] = {}

    @contextlib.asynccontextmanager
    async def attend(self, response_id: str, own: Hold) -> AsyncIterator[Journal]:
        """The journal of a response that the caller may read. `own` is the reader's request's."""
        reading = self._readings.setdefault(response_id, _Reading())
        reading.readers += 1
        try:
            with (
                self._room.hold(own.key, response_id) as shared,
                await self._load(response_id, reading) as it,
            ):
                await _count(it.journal, shared, own)
                yield it.journal
        finally:
            reading.readers -= 1
            if not reading.readers:
                del self._readings[response_id]

    async def _load(self, response_id: str, reading: _Reading) -> Attendance:
        async with reading.loading:
            if reading.journal and reading.journal.end:
                return Attendance(reading.journal)
            attendance = await self._turns.follow(response_id)
            reading.journal = attendance.journal
            return attendance


async def _count(journal: Journal, shared: Hold, own: Hold) -> None:
    entries = journal.entries
    if is_small(entries):
        if not journal.end:
            own.set("request", REQUEST_BYTES)
        return
    own.set("request", REQUEST_BYTES + WRITING_BYTES + BYTES_PER_ENTRY * len(entries), beside=shared)
    if not shared.part("output"):  # else another reader, or the turn itself, has counted it
        shared.set("output", await asyncio.to_thread(memory_of, entries), beside=own)
