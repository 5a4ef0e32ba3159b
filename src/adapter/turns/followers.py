"""Journals of turns that run on other replicas, kept up to date from the store while someone reads them."""

import time

from adapter.model.journal import End
from adapter.store.database import Database
from adapter.store.queries import responses
from adapter.turns.journal import Journal


class Followers:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._journals: dict[str, Journal] = {}

    def __contains__(self, response_id: str) -> bool:
        return response_id in self._journals

    def follow(self, journal: Journal) -> Journal:
        """The one copy of this journal that all its readers share. It is dropped once it has none."""
        shared = self._journals.setdefault(journal.header.id, journal)
        if not shared.end:
            for entry in journal.entries[len(shared.entries) :]:
                shared.append(entry)
        return shared

    async def refresh_all(self) -> None:
        for response_id in list(self._journals):
            await self.refresh(response_id)

    async def refresh(self, response_id: str) -> None:
        journal = self._journals.get(response_id)
        if journal is None:
            return
        if journal.end or not journal.readers:
            del self._journals[response_id]
            return
        start = len(journal.entries)
        stored = await self._db.read(responses.journal, response_id, start)
        if journal.end:
            return
        # A response that is gone was deleted, and a delete cancels.
        entries = stored[1][len(journal.entries) - start :] if stored else [End("cancelled", time.time())]
        for entry in entries:
            journal.append(entry)
