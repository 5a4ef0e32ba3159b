"""A claimed turn, from the call to its engine to its commit. It runs in a task of its own."""

import asyncio
import functools
import time
from collections.abc import Awaitable, Callable

import structlog

from adapter.engines.answer.builder import AnswerBuilder
from adapter.engines.driver import CANCEL_SECONDS, Driver
from adapter.engines.errors import AnswerRewritten
from adapter.engines.transport.link import Link
from adapter.model.journal import Noted, returned
from adapter.store import saving
from adapter.store.database import Database
from adapter.store.errors import StoreError
from adapter.store.queries import files, parts, threads
from adapter.store.queries.flushes import Unflushed
from adapter.store.queries.lifecycle import Ended, Outcome
from adapter.store.records import Thread
from adapter.turns.background import logged
from adapter.turns.journal import Journal
from adapter.turns.planning.claim import Prepared
from adapter.turns.running import endings
from adapter.turns.running.endings import Ending
from adapter.turns.running.exchange import Exchange
from adapter.turns.running.held_steps import HeldSteps
from adapter.turns.running.left_in_engine import LeftInEngine
from adapter.turns.running.outcome import outcome_of
from adapter.turns.running.recorder import Recorder
from adapter.turns.stage import Draft, Stages

log = structlog.get_logger()
# An engine that answers the call to stop a turn within this time costs the store no more writes.
QUICK_STOP_SECONDS = 0.1


class Run:
    """Joins connector, driver, answer, stages and journal. It commits the end, and only then shows it."""

    def __init__(
        self,
        db: Database,
        draft: Draft,
        prepared: Prepared,
        stages: Stages,
        held_steps: HeldSteps,
        on_remains: Callable[[], None],
    ) -> None:
        """`on_remains` is called whenever the engine turns out to hold more of the turn."""
        request, agent, self.claim = draft.request, draft.agent, prepared.claim
        state = self.state = self.claim.state
        outputs = [entry for each in prepared.turn.results for entry in returned(each.call.id, each.output)]
        self.journal = Journal(self.claim.header, outputs)
        self.unstored: Outcome | None = None
        """The failure that its clients were told, if the store has yet to take it."""
        self.has_listed_removals = False
        self._db = db
        self._agent = agent
        self._prepared = prepared
        self._held_steps = held_steps
        self._stored_state, self._flushed, self._was_flushed = state.as_stored(), 0, False
        state.started = state.last_heard = time.monotonic()
        self._left = LeftInEngine(agent, state, on_remains)
        self._recorder = Recorder(self.journal, functools.partial(_stage_file, db, self.claim.thread))
        self._answer = AnswerBuilder(
            agent.settings,
            agent.limits,
            state,
            stages.start(draft, state, self._recorder),
            streamed=request.stream,
            held_steps=held_steps.of(agent.name),
            reservation=request.reservation,
        )
        self._driver = Driver(
            agent, Link(agent.upstream, draft.engine_headers, request.trace, state), self._answer
        )
        self._stop: Ending | None = None
        self._listening: asyncio.Task[None] | None = None
        self._stopping: asyncio.Task[None] | None = None
        self._stopping_until: float | None = None

    def stop(self, ending: Ending) -> None:
        """Ends the turn early, unless it is ending already."""
        if self._stop is None:
            self._stop = ending
            if self._listening:
                self._listening.cancel()

    def check_time(self, now: float) -> None:
        if timeout := endings.overdue(self.state, self._agent.limits, now):
            self.stop(endings.engine_error(timeout, self._agent.redactor, reached=self.state.reached))

    def unflushed(self) -> Unflushed | None:
        """What a crash would lose, if anything."""
        if self._listening is None:
            return None
        self.state.remains = self._left.so_far()
        state = self.state.as_stored()
        changed = None if state == self._stored_state else state
        if len(self.journal.entries) == self._flushed and not changed:
            return None
        self._was_flushed = True
        return Unflushed.of(self.state.id, self.journal.entries, self._flushed, changed)

    def flushed(self, made: Unflushed, stored: int | None) -> None:
        if stored is None:
            self.stop(endings.cut_short("the turn lost its lease"))
            return
        self._flushed = stored
        if made.state and stored == made.start + len(made.entries):
            self._stored_state = made.state

    @property
    def has_unstored_remains(self) -> bool:
        return self._listening is not None and self._left.so_far() != self._stored_state.remains

    async def run(self, store_remains: Callable[[], Awaitable[None]]) -> None:
        """Runs the turn and stores its end. It returns with the journal ended."""
        if self._stop:
            ending = self._stop
        elif self._prepared.purpose != "answer":
            self.journal.add(Noted(compaction=self._prepared.purpose == "compact"))
            ending = endings.COMPLETED
        else:
            task = self._listening = asyncio.current_task()
            exchange = Exchange(self._db, self._agent, self._prepared, self._driver, self._left)
            try:
                ending = endings.engine_said(await exchange.run(store_remains), self._agent.redactor)
            except asyncio.CancelledError:
                if self._stop is None or task is None:
                    raise
                task.uncancel()
                ending = self._stop
            except Exception as error:  # the edge of a turn: any fault becomes a failed response
                ending, self._listening = endings.of_error(error, self.state, self._agent.redactor), None
                if isinstance(error, AnswerRewritten) and error.steps:
                    await self._held_steps.add(self._agent.name, error.steps)
            finally:
                self._listening = None
        if ending.engine_may_run and self.state.reached:
            await self._begin_to_stop_engine()
        outcome = await self._commit(ending)
        self.state.end, self.state.detail = outcome.end, outcome.diagnosis.detail
        self.state.seconds = time.monotonic() - self.state.started
        self.journal.add(outcome.end)

    async def see_engine_stop(self) -> None:
        """Waits for a slow call to stop the engine, and then lets the thread's next turn go on."""
        if self._stopping and self._stopping_until:
            await self._stopping
            stopped = threads.has_stopped(self.state.thread_id, self._stopping_until)
            await logged(self._db.write_script([stopped]))

    async def _begin_to_stop_engine(self) -> None:
        until = time.time() + CANCEL_SECONDS + QUICK_STOP_SECONDS
        self._stopping = asyncio.create_task(self._stop_engine())
        if not (await asyncio.wait([self._stopping], timeout=QUICK_STOP_SECONDS))[0]:
            self._stopping_until = until

    async def _stop_engine(self) -> None:
        try:
            await self._driver.stop_engine()
        except Exception as error:  # the turn must end whatever a connector does
            detail = self._agent.redactor.for_log(repr(error))
            log.warning("engine_cancel_failed", response_id=f"resp_{self.state.id}", detail=detail)

    async def _commit(self, ending: Ending) -> Outcome:
        outcome = await self._conclude(ending)
        try:
            ended = await saving.finish(self._db, outcome)
        except StoreError as error:
            self.unstored = await self._conclude(endings.store_error(error))
            return self.unstored
        self.has_listed_removals = bool(
            ended is not Ended.STORED or outcome.discarded or self._recorder.files
        )
        if ended is Ended.LEASE_LOST:
            return await self._conclude(endings.cut_short("the turn lost its lease"))
        return outcome

    async def _conclude(self, ending: Ending) -> Outcome:
        conclude = functools.partial(
            outcome_of,
            self._prepared,
            self.journal.entries[:],
            ending,
            self._left,
            agent=self._agent,
            stopping_until=self._stopping_until,
            made_files=tuple(self._recorder.files) if ending.is_good else (),
            estimated_tokens=self._answer.budget.unreported_tokens(
                self._driver.turn, ended_well=ending.is_good
            ),
            flushed=self._flushed if self._was_flushed else None,
        )
        if self.claim.is_large or not parts.all_fit(self.journal.entries):
            return await asyncio.to_thread(conclude)
        return conclude()


async def _stage_file(db: Database, thread: Thread, file_id: str, data: bytes) -> None:
    await saving.stage_file(
        db, files.Staging.of_thread(thread, thread.head_id), file_id, files.chunks_of(data)
    )
