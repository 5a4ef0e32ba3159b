"""The turns that this process runs."""

import asyncio
import functools
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import structlog

from adapter.engines.agent import Agent
from adapter.model.report import Observer, TurnReport
from adapter.model.request import TurnRequest
from adapter.store import saving
from adapter.store.database import Database
from adapter.store.errors import StoreError
from adapter.store.queries import flushes, lifecycle
from adapter.store.queries.flushes import Unflushed
from adapter.turns.background import Background, until_stored
from adapter.turns.gate import Admission
from adapter.turns.planning.claim import Prepared
from adapter.turns.removing.remover import Remover
from adapter.turns.running import endings
from adapter.turns.running.held_steps import HeldSteps
from adapter.turns.running.made_files import MadeFiles
from adapter.turns.running.run import Run

log = structlog.get_logger()
FLUSH_SECONDS = 1
FLUSH_SIZE = 4 << 20  # characters in one write
# Turns that name their sessions within this time share a write, and one that ends within it needs none.
NOTE_SECONDS = 0.02
DRAIN_CHECK_SECONDS = 0.02
# A stopped turn still tells its engine, and commits.
STOPPING_SECONDS = 10


class RunRegistry:
    """Gives each claimed turn a task, and flushes, times and drains them all."""

    def __init__(self, db: Database, background: Background, remover: Remover) -> None:
        self.observers: list[Observer] = []
        self.starting: set[str] = set()
        """Requests that were let in, and whose turns are still being planned or claimed."""
        self.held_steps = HeldSteps(db)
        self._db = db
        self._background = background
        self._remover = remover
        self._runs: dict[str, Run] = {}
        self._unnoted: set[str] = set()
        self._is_noting = False
        self._behind: set[Run] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    def __iter__(self) -> Iterator[Run]:
        return iter(list(self._runs.values()))

    def get(self, response_id: str) -> Run | None:
        return self._runs.get(response_id)

    def start(self, request: TurnRequest, agent: Agent, prepared: Prepared, admission: Admission) -> Run:
        forwarded = (name.lower() for name in agent.settings.forward_headers)
        report = TurnReport(
            id=request.id,
            thread_id=prepared.claim.thread.id,
            key=request.caller.key,
            agent=agent.name,
            engine=agent.settings.engine,
            request_headers=request.headers,
            engine_headers={name: request.headers[name] for name in forwarded if name in request.headers},
        )
        files = MadeFiles(self._db, admission, prepared.claim.thread)
        run = self._runs[request.id] = Run(
            self._db, request, agent, prepared, report, files, self.held_steps, self._note_soon
        )
        task = asyncio.create_task(self._see_through(run, admission.release))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(request.hold.keep().release)
        return run

    def check_times(self) -> None:
        now = time.monotonic()
        for run in self._runs.values():
            run.check_time(now)

    async def flush(self) -> None:
        """Stores the progress of the turns that have run long enough to be worth it, in one write.

        A turn that has made more than a chunk since the last time catches up on its own.
        """
        young = time.monotonic() - FLUSH_SECONDS / 2
        due: dict[Run, Unflushed] = {}
        size = 0
        for run in self:
            if run.started >= young or run in self._behind or (made := run.unflushed()) is None:
                continue
            if not made.is_all:
                self._behind.add(run)
                self._background.start(self._catch_up(run))
                continue
            due[run] = made
            if (size := size + made.size) > FLUSH_SIZE:
                await self._flush(due, self._db.write)
                due, size = {}, 0
        if due:
            await self._flush(due, self._db.write)

    def _note_soon(self, response_id: str) -> None:
        """A session's id is stored without waiting for the flush, or a crash would leave it to nobody."""
        self._unnoted.add(response_id)
        if not self._is_noting:
            self._is_noting = True
            self._background.start(self._note_remains())

    async def _note_remains(self) -> None:
        try:
            while self._unnoted:
                await asyncio.sleep(NOTE_SECONDS)
                await until_stored(self._note_once)
        finally:
            self._is_noting = False

    async def _note_once(self) -> None:
        due, self._unnoted = self._unnoted, set()
        runs = filter(None, map(self._runs.get, sorted(due)))
        steps = [flushes.note_remains(run.report.id, it) for run in runs if (it := run.unstored_remains())]
        try:
            if steps:
                await self._db.write_script(steps)
        except StoreError:
            self._unnoted |= due
            raise

    async def _catch_up(self, run: Run) -> None:
        try:
            while made := run.unflushed():
                if not await self._flush({run: made}, self._db.write_bulk) or made.is_all:
                    break
        finally:
            self._behind.remove(run)

    async def _flush(self, due: dict[Run, Unflushed], write: Callable[..., Awaitable[Any]]) -> bool:
        """Whether anything is stored."""
        stored: dict[str, int | None] = await write(flushes.flush, list(due.values()))
        for run, made in due.items():
            if run.report.id in stored:
                run.flushed(made, stored[run.report.id])
        return any(stored.values())

    async def drain(self, seconds: float) -> None:
        """Lets running turns end, and fails those that take longer."""
        deadline = time.monotonic() + seconds
        while (self._tasks or self.starting) and time.monotonic() < deadline:
            await asyncio.sleep(DRAIN_CHECK_SECONDS)
        self.stop_all()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=STOPPING_SECONDS)

    def stop_all(self) -> None:
        for run in self:
            run.stop(endings.cut_short("the server was shut down"))

    def fail_orphan(self, response_id: str, unused_key: str | None = None) -> None:
        """Fails a turn that no task runs and that may be claimed, as when its claim gave an error."""
        fail = functools.partial(saving.fail_orphan, self._db, response_id, unused_key)
        self._background.start(until_stored(fail))

    async def _see_through(self, run: Run, release: Callable[[], None]) -> None:
        try:
            for observer in self.observers:
                observer.started(run.report)
            await run.run()
        except Exception as error:  # no client may be left waiting, and no thread busy
            log.exception("turn_fault", response_id=f"resp_{run.report.id}")
            end = endings.own_fault(error).entry()
            run.report.status, run.report.code = end.status, end.code
            run.journal.append(end)
            self.fail_orphan(run.report.id)
        finally:
            release()
        if run.unstored:
            self._background.start(self._store_later(run, run.unstored))
        else:
            del self._runs[run.report.id]
        if run.has_listed_removals:
            self._remover.wake()
        for observer in self.observers:
            observer.ended(run.report)

    async def _store_later(self, run: Run, outcome: lifecycle.Outcome) -> None:
        await until_stored(functools.partial(saving.finish, self._db, outcome))
        del self._runs[run.report.id]
