"""Journals of turns that run on other replicas, kept up to date from the store while someone reads them."""

import asyncio
import time

from adapter.model.journal import End, moved
from adapter.store.database import Database
from adapter.store.queries import flushes, responses
from adapter.turns.background import Background
from adapter.turns.journal import Journal

READS_AT_ONCE = 2


class Followers:
    def __init__(self, db: Database, background: Background) -> None:
        self._db = db
        self._background = background
        self._reading = asyncio.Semaphore(READS_AT_ONCE)
        self._journals: dict[str, Journal] = {}

    def __contains__(self, response_id: str) -> bool:
        return response_id in self._journals

    def follow(self, journal: Journal) -> Journal:
        """The one copy of this journal that all its readers share. It is dropped once it has none."""
        if journal.header.id not in self._journals:
            self._background.start(self._subscribe(journal.header.id))
        shared = self._journals.setdefault(journal.header.id, journal)
        if not shared.end:
            for entry in journal.entries[len(shared.entries) :]:
                shared.add(entry)
        return shared

    def send_away(self) -> None:
        """Tells all readers to come back on another replica, since this one is about to end."""
        while self._journals:
            _, journal = self._journals.popitem()
            if not journal.end:
                journal.add(moved(time.time()))

    async def refresh_all(self) -> None:
        """Catches up on the signals that were lost. One read tells which journals are behind."""
        flushed = await self._db.read(flushes.of_followed) if self._journals else {}
        for response_id, journal in list(self._journals.items()):
            if flushed.get(response_id) != len(journal.entries) or not journal.readers:
                await self.refresh(response_id)

    async def _subscribe(self, response_id: str) -> None:
        async with self._reading:
            await self._db.write(flushes.follow, response_id)
        await self.refresh(response_id)  # it may have ended just before

    async def refresh(self, response_id: str) -> None:
        journal = self._journals.get(response_id)
        if journal is None:
            return
        if journal.end or not journal.readers:
            del self._journals[response_id]
            return
        async with self._reading:
            start = len(journal.entries)
            stored = await self._db.read(responses.journal, response_id, start)
        if journal.end:
            return
        # A response that is gone was deleted, and a delete cancels.
        entries = stored[1][len(journal.entries) - start :] if stored else [End("cancelled", time.time())]
        for entry in entries:
            journal.add(entry)
