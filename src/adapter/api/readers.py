"""Gives all who read one response the same journal, and counts it once among the bytes in flight."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from adapter.model.memory import REQUEST_BYTES, MemoryBudget, Reservation
from adapter.model.pieces import PIECE_SIZE
from adapter.store.database import reading_for
from adapter.turns.journal import Journal
from adapter.turns.service import Turns
from adapter.turns.subscription import Subscription

# A reader keeps a reference to each delta, and a few pieces on their way to its socket.
BYTES_PER_ENTRY = 8
WRITING_BYTES = 4 * PIECE_SIZE


@dataclass(slots=True)
class _Reading:
    loading: asyncio.Lock = field(default_factory=asyncio.Lock)
    journal: Journal | None = None
    readers: int = 0


class Readers:
    def __init__(self, turns: Turns, memory: MemoryBudget) -> None:
        self._turns = turns
        self._memory = memory
        self._readings: dict[str, _Reading] = {}

    @contextlib.asynccontextmanager
    async def read(self, response_id: str, own: Reservation) -> AsyncIterator[Journal]:
        """The journal of a response that the caller may read. `own` is the reader's request's."""
        reading = self._readings.setdefault(response_id, _Reading())
        reading.readers += 1
        try:
            shared = self._memory.reservation(own.key, response_id)
            with shared, await self._load(response_id, reading, shared) as subscription:
                journal = subscription.journal
                if shared.total > PIECE_SIZE:
                    size = REQUEST_BYTES + WRITING_BYTES + BYTES_PER_ENTRY * len(journal.entries)
                    own.set("request", size, always=reading.readers == 1)  # what fits must be readable
                elif not journal.end:
                    own.set("request", REQUEST_BYTES)
                yield journal
        finally:
            reading.readers -= 1
            if not reading.readers:
                del self._readings[response_id]

    async def _load(self, response_id: str, reading: _Reading, shared: Reservation) -> Subscription:
        async with reading.loading:
            if reading.journal and reading.journal.end:
                return Subscription(reading.journal)
            own = reading_for.set(shared)
            try:
                subscription = await self._turns.follow(response_id)
            finally:
                reading_for.reset(own)
            reading.journal = subscription.journal
            return subscription
