"""A serving process's share of the list of removals."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from adapter.engines.agent import Agent
from adapter.store.database import Database
from adapter.store.errors import StoreError
from adapter.store.removal import backlog, clearing, remote, scrubbing
from adapter.store.removal.backlog import Key, Kind, Waiting
from adapter.turns.background import Background
from adapter.turns.removing import engine_deletes
from adapter.turns.removing.engine_deletes import DELETES_AT_ONCE, TAKEN_SECONDS

IN_STORE = ("", "")
"""The agent and the backend of the store's own jobs."""
LOOK_SECONDS = 1
SOONEST_LOOK_SECONDS = 0.05
SCRUB_SECONDS = 2
# A look counts the whole list, and a scrub rewrites the word index. Each then rests so many times as long.
LOOK_REST, SCRUB_REST = 10, 100
# At a stop: for all that is due, and for one read or one batch of deletes.
CLOSING_SECONDS, STALL_SECONDS = 10, 2


class Remover:
    """Works off what is due. The store and each engine's server have a task, so none holds up another."""

    def __init__(
        self, db: Database, agent_named: Callable[[str], Agent | None], background: Background
    ) -> None:
        self.waiting: list[Waiting] = []
        """As of the last look at the list."""
        self._db = db
        self._agent_named = agent_named
        self._background = background
        self._busy: set[tuple[str, str]] = set()
        self._in_hand: list[set[Key]] = []
        self._woken = asyncio.Event()
        self._is_closing = False

    def start(self) -> None:
        self._background.start(self.hurry())
        self.wake()
        self._background.repeat(SOONEST_LOOK_SECONDS, self._look)
        if not self._db.dbms.shared:
            self._background.repeat(SCRUB_SECONDS, self._scrub)

    def wake(self) -> None:
        """Says that the list has a new job."""
        self._woken.set()

    async def hurry(self) -> None:
        """Tries what has failed again at once, since a new config may have mended it."""
        if await self._db.read(backlog.waiting, self._db.runner_id):
            await self._db.write_bulk(backlog.hurry)
            self.wake()

    async def finish(self, jobs: list[Key]) -> None:
        """Does the store's jobs that a commit has just listed. If the store fails, they are done later."""
        self._in_hand.append(taken := set(jobs))
        try:
            with contextlib.suppress(StoreError):
                await clearing.finish(self._db, jobs)
        finally:
            self._in_hand.remove(taken)
            self.wake()

    def stop(self) -> None:
        """Begins no more work."""
        self._is_closing = True

    async def close(self) -> None:
        """Does what is due, as far as that is quick, since no other process may come for a while."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CLOSING_SECONDS):
                if await self._due_places():
                    while await self._clear_some():
                        pass
                    servers = [place for place in await self._due_places() if place != IN_STORE]
                    await asyncio.gather(*(self._delete_quickly(*server) for server in servers))
        if await self._needs_scrub():
            await scrubbing.scrub(self._db)

    async def _due_places(self) -> list[tuple[str, str]]:
        async with asyncio.timeout(STALL_SECONDS):
            waiting = await self._db.read(backlog.waiting, self._db.runner_id)
        return [(place.agent, place.backend) for place in waiting if place.due_at <= time.time()]

    async def _delete_quickly(self, agent: str, backend: str) -> None:
        with contextlib.suppress(TimeoutError):
            while await asyncio.wait_for(self._delete_some(agent, backend), STALL_SECONDS):
                pass

    async def _look(self) -> None:
        """Waits for news or for the next second, and starts a task for each place that has work due."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LOOK_SECONDS):
                await self._woken.wait()
        self._woken.clear()
        started = time.monotonic()
        self.waiting = await self._db.read(backlog.waiting, self._db.runner_id)
        for agent, backend, _, _, due_at in self.waiting:
            if due_at <= time.time() and (agent, backend) not in self._busy and not self._is_closing:
                self._busy.add((agent, backend))
                self._background.start(self._work_off(agent, backend))
        await asyncio.sleep(min(LOOK_REST * (time.monotonic() - started), LOOK_SECONDS))

    async def _work_off(self, agent: str, backend: str) -> None:
        try:
            while await (self._delete_some(agent, backend) if agent else self._clear_some()):
                self.wake()
                if self._is_closing:
                    break
        finally:
            self._busy.remove((agent, backend))

    async def _clear_some(self) -> bool:
        """Returns whether the list has changed."""
        query = backlog.due(self._db.runner_id).limit(backlog.JOBS_PER_READ)
        due = await self._db.read(backlog.read, query)
        jobs = [job for job in due if not any(job.key in taken for taken in self._in_hand)]
        if not jobs:
            return False
        try:
            await clearing.finish(self._db, [job.key for job in jobs])
        except Exception:  # so that one which cannot be done does not stay at the head of the list
            with contextlib.suppress(StoreError):
                await self._db.write_bulk(backlog.spread_out, jobs)
            raise
        return await self._db.read(backlog.read, query) != due

    async def _delete_some(self, name: str, backend: str) -> bool:
        """Returns whether to go on. A server that fails all of a batch gets no more until the next look."""
        query = backlog.due(self._db.runner_id, name, backend).limit(DELETES_AT_ONCE)
        jobs = await self._db.write_bulk(backlog.take, query, TAKEN_SECONDS)
        agent = self._agent_named(name)
        attempts = await asyncio.gather(*(engine_deletes.attempt(agent, job, remote.of(job)) for job in jobs))
        if attempts:
            await self._db.write_bulk(backlog.note, [each.step for each in attempts])
        for each in attempts:
            if each.has_failed and (each.job.tries + 1).bit_count() == 1:  # the 1st, 2nd, 4th, 8th and so on
                each.log()
        return not all(each.has_failed for each in attempts)

    async def _needs_scrub(self) -> bool:
        return not self._db.dbms.shared and bool(await self._db.peek(backlog.named, Kind.SCRUB, [""]))

    async def _scrub(self) -> None:
        if await self._needs_scrub():
            started = time.monotonic()
            await scrubbing.scrub(self._db)
            await asyncio.sleep(SCRUB_REST * (time.monotonic() - started))
