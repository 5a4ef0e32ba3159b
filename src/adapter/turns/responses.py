"""Reading, stopping and deleting a response, wherever its turn runs."""

import asyncio

from adapter.model.errors import ApiError, not_found
from adapter.model.request import Caller
from adapter.model.transcript import Said
from adapter.store import leases, removal, responses, threads
from adapter.store.database import Database
from adapter.store.records import RUNNING, Place
from adapter.turns import endings
from adapter.turns.followers import Followers
from adapter.turns.journal import Journal
from adapter.turns.runs import Runs
from adapter.turns.sessions import Sessions

# A replica that has died holds its turns until its lease runs out.
CANCEL_WAIT_SECONDS = 30


class Responses:
    def __init__(self, db: Database, runs: Runs, followers: Followers, sessions: Sessions) -> None:
        self._sessions = sessions
        self._db = db
        self._runs = runs
        self._followers = followers

    async def place(self, response_id: str, caller: Caller) -> Place:
        """The check of ownership. The other methods trust their caller."""
        run = self._runs.get(response_id)
        if run and caller.owns(run.claim.thread.key_name, run.claim.thread.end_user, run.agent.name):
            return run.claim.place
        place = await self._db.peek(responses.readable, response_id, caller)
        if place is None:
            raise not_found("response")
        return place

    async def journal(self, response_id: str) -> Journal:
        """It grows until the turn ends, for as long as it has readers."""
        if run := self._runs.get(response_id):
            return run.journal
        stored = await self._db.read(responses.journal, response_id)
        if stored is None:
            raise not_found("response")
        if run := self._runs.get(response_id):
            return run.journal
        journal = Journal(*stored)
        return journal if journal.end else self._followers.follow(journal)

    async def cancel(self, response_id: str) -> tuple[Journal, bool]:
        """The ended journal, and whether this call is what cancelled it. The thread is then free."""
        journal = await self.journal(response_id)
        if journal.end:
            return journal, False
        if run := self._runs.get(response_id):
            run.stop(endings.CANCELLED)
        else:
            await self._db.write(leases.ask_to_cancel, response_id)
            journal = await self.journal(response_id)
        try:
            async with asyncio.timeout(CANCEL_WAIT_SECONDS):
                end = await journal.ended()
        except TimeoutError:
            raise _not_stopped() from None
        return journal, end.status == "cancelled"

    async def delete(self, place: Place) -> None:
        if place.status == RUNNING:
            await self.cancel(place.id)
        removed = await self._db.write(removal.delete_response, place.id)
        self._sessions.delete_soon(removed.sessions)
        if not removed.count:
            now = await self._db.read(responses.place, place.id)
            raise _not_stopped() if now and now.status == RUNNING else not_found("response")

    async def input_items(self, response_id: str) -> list[Said]:
        steps = await self._db.read(threads.path, response_id)
        if not steps:
            raise not_found("response")
        return [*(message for step in steps[:-1] for message in step.history), *steps[-1].messages.asked]


def _not_stopped() -> ApiError:
    return ApiError(503, "store_unavailable", "The turn's end has not been stored yet. Try again.")
