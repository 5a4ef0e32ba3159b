"""Gives all who read one response the same journal, and counts it once among the bytes in flight."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from weakref import WeakValueDictionary

from adapter.model.memory import REQUEST_BYTES, MemoryBudget, Reservation
from adapter.model.pieces import PIECE_SIZE
from adapter.store.database import charged_to
from adapter.turns.journal import Journal, Subscription
from adapter.turns.service import Turns

# A reader keeps a reference to each delta, and a few pieces on their way to its socket.
BYTES_PER_ENTRY = 8
WRITING_BYTES = 4 * PIECE_SIZE


class Readers:
    def __init__(self, turns: Turns, memory: MemoryBudget) -> None:
        self._turns = turns
        self._memory = memory
        self._loading = WeakValueDictionary[str, asyncio.Lock]()
        self._journals = WeakValueDictionary[str, Journal]()

    @contextlib.asynccontextmanager
    async def read(self, response_id: str, own: Reservation) -> AsyncIterator[Journal]:
        """The journal of a response that the caller may read. `own` is the reader's request's."""
        shared = self._memory.reservation(own.key, response_id)
        with shared, await self._subscribe(response_id, shared) as subscription:
            journal = subscription.journal
            if shared.total > PIECE_SIZE:
                size = REQUEST_BYTES + WRITING_BYTES + BYTES_PER_ENTRY * len(journal.entries)
                own.set("request", size, always=journal.readers == 1)  # what fits must be readable
            elif not journal.end:
                own.set("request", REQUEST_BYTES)
            yield journal

    async def _subscribe(self, response_id: str, shared: Reservation) -> Subscription:
        async with self._loading.setdefault(response_id, asyncio.Lock()):
            journal = self._journals.get(response_id)
            if journal and journal.end and journal.readers and not journal.end.is_move:
                return Subscription(journal)
            with charged_to(shared):
                subscription = await self._turns.follow(response_id)
            self._journals[response_id] = subscription.journal
            return subscription
