"""The one door to a turn. HTTP routes, the console and `adapter check` start, read and stop turns here."""

import asyncio
import contextlib
import functools
from collections.abc import Callable
from typing import Any

from adapter.engines.agent import Agent
from adapter.model.errors import ApiError, not_found
from adapter.model.request import Caller, TurnRequest
from adapter.store.database import Database, uncharged
from adapter.store.errors import StoreError
from adapter.store.queries import leases, responses, threads
from adapter.store.records import DELETED, RUNNING, ResponseRef, Thread
from adapter.store.removal import clearing, hiding
from adapter.turns.background import Background
from adapter.turns.conversation import page_of_items
from adapter.turns.followers import Followers
from adapter.turns.journal import Journal, Subscription
from adapter.turns.maintenance import Maintenance
from adapter.turns.planning.starter import Starter, ignored_in
from adapter.turns.removing.remover import Remover
from adapter.turns.retries import Client, Retries
from adapter.turns.running import endings
from adapter.turns.running.registry import RunRegistry
from adapter.turns.running.takeover import Takeovers
from adapter.turns.stage import Stages

# A replica that has died holds its turns until its lease runs out.
CANCEL_WAIT_SECONDS = 30
ANSWER_SECONDS = 0.5


class Turns:
    """Starts, follows, reads, cancels and deletes turns, whichever replica runs them.

    `find` is the check of ownership. The methods that take an id trust whoever calls them.
    """

    def __init__(
        self, db: Database, runs: RunRegistry, takeovers: Takeovers, remover: Remover, background: Background
    ) -> None:
        self._db = db
        self._runs = runs
        self._followers = Followers(db, background)
        self._remover = remover
        self._starter = Starter(db, runs, background, self.cancel)
        self._retries = Retries(db, runs, background)
        self.maintenance = Maintenance(db, runs, takeovers, self._followers, remover, background)

    def client(self, request: TurnRequest, *, cancel_on_leave: bool) -> Client:
        """The request's wait for its answer, for a `with` block around `rejoin`, `start` and the reply.

        With `cancel_on_leave`, the turn is cancelled once the last request that made or joined it has left.
        """
        return self._retries.greet(request, cancels=cancel_on_leave)

    async def rejoin(
        self, client: Client, request: TurnRequest, agent: Agent, stages: Stages
    ) -> Subscription | None:
        """Joins the turn that an earlier try of the request began, if there is one. No limit applies."""
        ignored = ignored_in(request, agent)
        named = functools.partial(self._starter.repeated, request, agent, stages)
        if not request.idempotency_key:
            await self._retries.find(client, named)
        elif response_id := await named():
            await self._retries.join(client, response_id)
        if client.turn is None:
            return None
        return Subscription(await self._live_journal(client.turn), ignored)

    async def start(
        self,
        client: Client,
        request: TurnRequest,
        agent: Agent,
        stages: Stages,
        check_client: Callable[[], None],
    ) -> Subscription:
        """Starts the request's turn, or joins the one that it names and repeats. A refusal is `ApiError`."""
        if self._runs.is_closed:
            raise shutting_down()
        response_id, ignored, headers = await self._starter.start(request, agent, stages, check_client)
        if response_id == request.id:
            self._retries.seat(client, request.id, is_first=True)
        else:
            await self._retries.join(client, response_id)
        return Subscription(await self._live_journal(response_id), ignored, headers)

    async def resumed(self, response_id: str) -> None:
        """Notes that a client has come back for a stream. Any retry that follows is someone else's."""
        await self._retries.came_back(response_id)

    async def find(self, response_id: str, caller: Caller) -> ResponseRef:
        """The caller's own response, or a 404. One that runs here is found even if the store is down."""
        place = (run := self._runs.get(response_id)) and run.claim.place
        if not (place and caller.owns(place)):
            place = await self._db.peek(responses.readable, response_id, caller)
        elif await self._is_removed(response_id):
            place = None
        if place is None:
            raise not_found("response")
        return place

    async def read(self, response_id: str) -> Journal:
        """The journal so far. It is sure to grow only for those who `follow` it."""
        if run := self._runs.get(response_id):
            return run.journal
        stored = await self._db.read(responses.journal, response_id)
        if stored is None:
            raise not_found("response")
        run = self._runs.get(response_id)  # its claim may have been on the way
        return run.journal if run else Journal(*stored)

    async def follow(self, response_id: str) -> Subscription:
        return Subscription(await self._live_journal(response_id))

    async def items(
        self, thread: Thread, *, newest_first: bool, after: str | None, limit: int
    ) -> tuple[list[dict[str, Any]], bool] | None:
        """A page of a thread's items, and whether more follow. None if `after` is not among them."""
        run = self._runs.get(thread.head_id)
        here = {thread.head_id: run.journal} if run else {}
        return await self._db.read(
            page_of_items, thread, here.get, newest_first=newest_first, after=after, limit=limit
        )

    async def cancel(self, response_id: str) -> tuple[Journal, bool]:
        """Stops a turn and frees its thread. Returns the ended journal, and whether this call stopped it."""
        with uncharged():
            journal = await self.read(response_id)
            if journal.end:
                return journal, False
            if run := self._runs.get(response_id):
                run.stop(endings.CANCELLED)
            else:
                await self._db.write(leases.ask_to_cancel, response_id)
                journal = await self._live_journal(response_id)
        try:
            with Subscription(journal):
                async with asyncio.timeout(CANCEL_WAIT_SECONDS):
                    end = await journal.ended()
        except TimeoutError:
            raise _not_stopped() from None
        return await self.cancel(response_id) if end.is_move else (journal, end.status == "cancelled")

    async def delete(self, place: ResponseRef) -> None:
        """Cancels the response's turn if it runs, and empties the response."""
        if place.status == RUNNING:
            await self.cancel(place.id)
        with uncharged():
            preview = await self._db.read(hiding.preview_of, place.id)
        if not (jobs := await self._db.write_bulk(hiding.hide_response, place.id, preview)):
            now = await self._db.read(responses.place, place.id)
            raise _not_stopped() if now and now.status == RUNNING else not_found("response")
        await self._remover.finish(jobs)

    async def delete_thread(self, thread_id: str) -> None:
        """Removes a thread. The responses that its forks stand on stay, until the last of those is gone."""
        jobs = await self._db.write_bulk(hiding.hide_thread, thread_id)
        with contextlib.suppress(ApiError, StoreError):  # the list has the rest, whatever becomes of this
            if (thread := await self._db.peek(threads.get, thread_id)) and thread.status == RUNNING:
                await self.cancel(thread.head_id)
        await self._remover.finish(jobs)

    async def drop_unstored(self, socket: str) -> None:
        """Removes the threads that were only for a socket, once it has closed."""
        await self._db.write_bulk(clearing.hide_unstored, socket)
        self._remover.wake()

    async def _is_removed(self, response_id: str) -> bool:
        with contextlib.suppress(StoreError, TimeoutError):
            async with asyncio.timeout(ANSWER_SECONDS):
                place = await self._db.peek(responses.place, response_id)
            return place is None or place.hidden == DELETED
        return False

    async def _live_journal(self, response_id: str) -> Journal:
        """A journal that grows until its turn ends. Subscribe before the next await, or it may be dropped."""
        journal = await self.read(response_id)
        return journal if journal.end or self._runs.get(response_id) else self._followers.follow(journal)


def shutting_down() -> ApiError:
    headers = {"retry-after": "1", "connection": "close"}
    return ApiError(503, "shutting_down", "This server is shutting down. Try again.", headers=headers)


def _not_stopped() -> ApiError:
    return ApiError(503, "store_unavailable", "The turn's end has not been stored yet. Try again.")
