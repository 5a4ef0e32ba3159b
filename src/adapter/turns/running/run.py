"""A claimed turn, from the call to its engine to its commit. It runs in a task of its own."""

import asyncio
import functools
import time
from collections.abc import Callable, Sequence

import msgspec
import structlog

from adapter.engines.agent import Agent
from adapter.engines.driver import Driver
from adapter.engines.errors import AnswerRewritten, EngineError
from adapter.engines.transport.link import Link
from adapter.model import transcript
from adapter.model.errors import ApiError, without_frames
from adapter.model.events import FunctionCall, Pause
from adapter.model.ids import call_id
from adapter.model.journal import End, Noted, returned, total_usage
from adapter.model.remains import Remain
from adapter.model.report import TurnReport
from adapter.model.request import TurnRequest
from adapter.model.room import NoRoom
from adapter.model.transcript import ThreadMessage
from adapter.store import saving
from adapter.store.database import Database
from adapter.store.errors import StoreError
from adapter.store.queries import parts
from adapter.store.queries.flushes import Unflushed
from adapter.store.queries.lifecycle import Ended, Outcome
from adapter.store.records import HISTORY, Diagnosis, Offer
from adapter.turns.journal import Journal
from adapter.turns.planning.claim import Prepared
from adapter.turns.running import endings
from adapter.turns.running.endings import Ending
from adapter.turns.running.exchange import Exchange
from adapter.turns.running.held_steps import HeldSteps
from adapter.turns.running.left_in_engine import LeftInEngine
from adapter.turns.running.made_files import MadeFiles
from adapter.turns.running.session_state import state_after
from adapter.wire.output import Item, Output

log = structlog.get_logger()


class Run:
    """Owns one turn's journal: listens to the engine, commits the end, and only then appends it."""

    def __init__(
        self,
        db: Database,
        request: TurnRequest,
        agent: Agent,
        prepared: Prepared,
        report: TurnReport,
        files: MadeFiles,
        held_steps: HeldSteps,
        on_remains: Callable[[str], None],
    ) -> None:
        """`on_remains` is told the response's id whenever the engine turns out to hold more of the turn."""
        self.agent = agent
        self.claim = prepared.claim
        self.report = report
        self.files = files
        outputs = [entry for each in prepared.turn.results for entry in returned(each.call.id, each.output)]
        self.journal = Journal(prepared.claim.header, outputs)
        self.unstored: Outcome | None = None
        """The failure that its clients were told, if the store has yet to take it."""
        self.has_listed_removals = False
        self._left = LeftInEngine(agent, self.claim, functools.partial(on_remains, request.id))
        self._db = db
        self._held_steps = held_steps
        self._withdrawing_steps: Sequence[str] = ()
        self._purpose = request.purpose
        self._offer = Offer.of(prepared.turn.tools, prepared.turn.format)
        link = Link(agent.upstream, report.engine_headers, request.trace)
        self._driver = Driver(
            agent,
            link,
            self.journal.append,
            streamed=request.stream,
            position=len(outputs),
            held_steps=held_steps.of(agent.name),
            hold=request.hold,
            keep_file=files.stage,
        )
        self._exchange = Exchange(db, agent, prepared, self._driver, self._left)
        self.started = self._driver.started
        self._stop: Ending | None = None
        self._listening: asyncio.Task[None] | None = None
        self._flushed = 0
        self._flushed_state = self.claim.thread.engine_state
        self._was_flushed = False

    @property
    def backend(self) -> str | None:
        """The name of the one that the turn is on, if its agent lists any."""
        backend = self._exchange.backend
        return backend.name if backend and self.agent.backends.listed else None

    def stop(self, ending: Ending) -> None:
        """Ends the turn early, unless it is ending already."""
        if self._stop is None:
            self._stop = ending
            if self._listening:
                self._listening.cancel()

    def check_time(self, now: float) -> None:
        if timeout := self._driver.overdue(now):
            self.stop(endings.engine_error(timeout, self.agent.redactor, reached=self._driver.link.reached))

    def unflushed(self) -> Unflushed | None:
        """What a crash would lose, if anything."""
        if self._listening is None:
            return None
        state = state_after(self._exchange.contact(), "failed", {})
        # After a crash nobody knows if its pauses and calls were used.
        state = msgspec.structs.replace(state, pauses={}, calls_taken=bool(state.calls))
        if len(self.journal.entries) == self._flushed and state == self._flushed_state:
            return None
        self._was_flushed = True
        changed = None if state == self._flushed_state else state
        return Unflushed.of(self.claim.thread, self.journal.entries, self._flushed, changed)

    def flushed(self, made: Unflushed, stored: int | None) -> None:
        if stored is None:
            self.stop(endings.cut_short("the turn lost its lease"))
            return
        self._flushed = stored
        if made.engine_state and stored == made.start + len(made.entries):
            self._flushed_state = made.engine_state

    def unstored_remains(self) -> list[Remain] | None:
        """What its engine holds of it, unless that is only what was stored before it was sent."""
        remains = self._left.so_far()
        return None if remains == [self.claim.unnamed_session] else remains

    async def run(self) -> None:
        """Runs the turn and stores its end. It returns with the journal ended."""
        ending = await self._listen()
        if ending.engine_may_run:
            await self._stop_engine()
        if self._withdrawing_steps:
            await self._held_steps.add(self.agent.name, self._withdrawing_steps)
        outcome = await self._conclude(ending)
        try:
            ended = await saving.finish(self._db, outcome)
        except StoreError as error:
            ending = endings.store_error(error)
            outcome = self.unstored = await self._conclude(ending)
        else:
            if ended is Ended.LEASE_LOST:
                ending = endings.cut_short("the turn lost its lease")
                outcome = await self._conclude(ending)
            self.has_listed_removals = bool(
                ended is not Ended.STORED or outcome.discarded or self.files.staged
            )
        self._fill_report(outcome)
        self.journal.append(outcome.end)

    async def _listen(self) -> Ending:
        if self._stop:
            return self._stop
        if self._purpose != "answer":
            self.journal.append(Noted(compaction=self._purpose == "compact"))
            return endings.COMPLETED
        task = self._listening = asyncio.current_task()
        try:
            return endings.engine_said(await self._exchange.run(), self.agent.redactor)
        except asyncio.CancelledError:
            if self._stop is None or task is None:
                raise
            task.uncancel()
            return self._stop
        except EngineError as error:
            if isinstance(error, AnswerRewritten):
                self._withdrawing_steps = error.steps
            reached = self._driver.link.reached
            return endings.engine_error(without_frames(error), self.agent.redactor, reached=reached)
        except StoreError as error:
            return endings.store_error(error)
        except NoRoom as error:
            return endings.no_room(error)
        except ApiError as refusal:
            return endings.over_quota(refusal)
        except Exception as error:  # the edge of a turn: any fault becomes a failed response
            log.exception("turn_fault", response_id=f"resp_{self.report.id}")
            return endings.own_fault(error)
        finally:
            self._listening = None

    async def _stop_engine(self) -> None:
        try:
            await self._driver.stop_engine()
        except Exception as error:  # the turn must end whatever a connector does
            detail = self.agent.redactor.for_log(repr(error))
            log.warning("engine_cancel_failed", response_id=f"resp_{self.report.id}", detail=detail)

    async def _conclude(self, ending: Ending) -> Outcome:
        entries = self.journal.entries
        if self.claim.is_large or parts.fitting(entries, 0)[0] < len(entries):
            return await asyncio.to_thread(self._outcome, ending)
        return self._outcome(ending)

    def _outcome(self, ending: Ending) -> Outcome:
        claim, contact = self.claim, self._exchange.contact()
        end = ending.entry(expose_errors=self.agent.settings.expose_errors)
        items, ended_well = self._items(end), end.status in ("completed", "incomplete")
        answer = tuple(
            ThreadMessage("assistant", item.text, id=item.id) for item in items if item.kind == "message"
        )
        pauses = {item.id: item.call for item in items if isinstance(item.call, Pause)}
        calls = {call_id(item.id): item.call for item in items if isinstance(item.call, FunctionCall)}
        messages = msgspec.structs.replace(claim.messages, answer=answer)
        thread = msgspec.structs.replace(
            claim.thread, engine_state=state_after(contact, end.status, pauses, calls)
        )
        if self._purpose != "answer":
            thread = claim.thread
        # A turn that adds nothing stands for the one before it, so either can be continued.
        if end.status in HISTORY and (self._purpose == "answer" or messages.seeds):
            digest = transcript.digest(messages.exchange, thread.digest)
            thread = msgspec.structs.replace(
                thread, latest_id=thread.head_id, latest_depth=thread.head_depth, digest=digest
            )
        unreached = not (ended_well or contact.reached)
        left = self._left.at_end(
            thread.engine_state, reached=contact.reached, broke_off=ending.engine_may_run
        )
        return Outcome(
            place=claim.place,
            thread=thread,
            messages=messages,
            entries=self.journal.entries[:],
            end=end,
            diagnosis=Diagnosis(
                contact.session_id, self._exchange.reseed, ending.detail, self._offer, unreached
            ),
            backend=self.backend,
            estimated_tokens=self._driver.unreported_tokens(ended_well=ended_well),
            first_delta_seconds=self._driver.first_delta_seconds,
            made_files=tuple(self.files.staged) if ended_well else (),
            was_flushed=self._was_flushed,
            flushed=self._flushed,
            unused_key=claim.idempotency_key if end.status == "failed" and not contact.reached else None,
            kept=tuple(what for what, lasts in left.items() if lasts),
            discarded=tuple(what for what, lasts in left.items() if not lasts),
        )

    def _items(self, end: End) -> list[Item]:
        output = Output.of(self.claim.header, [*self.journal.entries, end])
        if output.is_empty_reply:
            log.warning("empty_reply", response_id=f"resp_{self.report.id}", agent=self.agent.name)
        return output.items

    def _fill_report(self, outcome: Outcome) -> None:
        report, tokens = self.report, total_usage(outcome.entries)
        report.status, report.code = outcome.end.status, outcome.end.code
        report.detail, report.reseed = outcome.diagnosis.detail, outcome.diagnosis.reseed
        report.backend = outcome.backend or ""
        report.unreachable = [backend.name for backend in self._exchange.unreachable]
        report.first_delta_seconds = outcome.first_delta_seconds
        report.seconds = time.monotonic() - self.started
        report.input_tokens, report.output_tokens = tokens.input_tokens, tokens.output_tokens
