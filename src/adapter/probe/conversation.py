"""The probe's short conversation with an engine, through the server's own driver and with no store."""

import asyncio
import contextlib
import functools
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from adapter.engines.agent import Agent
from adapter.engines.answer.builder import AnswerBuilder
from adapter.engines.base import OwnedSession, delete_by_kind
from adapter.engines.driver import Driver
from adapter.engines.errors import EngineError, EngineTimeout
from adapter.engines.mapped import Mapped
from adapter.engines.transport.link import Link
from adapter.model import events
from adapter.model.events import Event
from adapter.model.journal import Entry, Header
from adapter.model.remains import Remains
from adapter.model.run_state import RunState
from adapter.model.trace import StepKind, Trace
from adapter.model.turn import Answer, Attachment, Message, Turn
from adapter.store.records import EngineState
from adapter.turns.journal import Journal
from adapter.turns.maintenance import TIME_CHECK_SECONDS
from adapter.turns.running.catch_up import CatchUp
from adapter.turns.running.endings import overdue
from adapter.turns.running.past_answers import steps_of
from adapter.turns.running.recorder import Recorder
from adapter.turns.running.session_state import state_after

KEY_NAME = "probe"
PROMPTS = ("My name is Ada. Please say hello.", "What is my name?", "Count from 1 to 200, a number a line.")
CANCELLED_TURN = 2
REASONS = {True: "", False: "This is only a test."}
"""What the probe says when it approves, and when it refuses."""
_OUTPUT = (events.Text, events.WholeText, events.Reasoning, events.ToolCall, events.Data, events.MadeFile)


@dataclass(slots=True)
class ProbedTurn:
    """One turn and what came of it."""

    prompt: str
    session_sent: str | None
    trace: Trace
    entries: list[Entry] = field(default_factory=list)
    """What the server would have in its journal."""
    error: EngineError | None = None
    cancel_from: int | None = None
    """Where in the trace the adapter hung up and told the engine to stop, if it did."""
    cancel_error: EngineError | None = None
    answers: tuple[Answer, ...] = ()
    """What it said to the pauses of the turn before."""
    history_as_messages: bool = False
    """Whether the connector had earlier messages to put in a field of the engine's."""

    def steps(self, kind: str) -> list[Any]:
        return [detail for each, detail in self.trace.steps if each == kind]

    def events(self, kind: type[Event]) -> list[Any]:
        return [event for event in self.steps("event") if isinstance(event, kind)]

    @property
    def text(self) -> str:
        return "".join(entry for entry in self.entries if isinstance(entry, str))

    @property
    def has_answer(self) -> bool:
        return bool(self.text.strip() or self.events(events.Pause) or self.events(events.MadeFile))

    @property
    def failure(self) -> str | None:
        reported = [f"the engine reported: {event.message}" for event in self.events(events.Failure)]
        return str(self.error) if self.error else next(iter(reported), None)


class WouldApprove(Exception):
    """The engine waits, and the agent has no way to tell it no."""


class _FirstOutput(Exception):
    pass


class _UntilFirstOutput(Trace):
    """Stops the driver at the same event on every run, so that a recording of it can be compared."""

    def note(self, kind: StepKind, detail: Any) -> None:
        super().note(kind, detail)
        if isinstance(detail, _OUTPUT):
            raise _FirstOutput


class Conversation:
    """One thread at a time with one agent, kept in memory."""

    def __init__(
        self, agent: Agent, vars: dict[str, Any], extra_fields: dict[str, Any], seconds: float
    ) -> None:
        self._agent = agent
        self._vars = agent.settings.vars | vars
        self._extra_fields = extra_fields
        self._seconds = seconds
        self._thread_id = str(uuid.uuid4())
        self._state = EngineState()
        self._turns: list[tuple[Message, Message]] = []
        self._remains = Remains()

    def new_thread(self) -> None:
        self._thread_id, self._state, self._turns = str(uuid.uuid4()), EngineState(), []

    async def say(
        self, prompt: str, files: Sequence[Attachment] = (), *, cancel: bool = False, approve: bool = False
    ) -> ProbedTurn:
        """Runs one turn. With `cancel`, it is stopped at the engine's first output.

        If the engine waits, the turn refuses or approves, and the prompt is the reason. As plain text it
        could pass for a yes.
        """
        turn, engine = self._turn(prompt, files, approve), self._agent.engine
        trace = _UntilFirstOutput() if cancel else Trace()
        probed = ProbedTurn(prompt, self._state.session_id, trace, answers=turn.answers)
        agent, now = self._agent, time.monotonic()
        run = RunState(engine=agent.settings.engine, depth=len(self._turns) + 1, started=now, last_heard=now)
        run.session_per_turn = engine.abilities.session_per_turn
        link = Link(agent.upstream, trace=trace, state=run)
        if turn.answers and not approve and isinstance(engine, Mapped) and engine.would_approve(turn, link):
            raise WouldApprove
        recorder = Recorder(Journal(Header("", "", 0, "", ""), probed.entries))
        answer = functools.partial(AnswerBuilder, agent.settings, agent.limits, run, streamed=True)
        driver = Driver(agent, link, answer(recorder), lambda: answer(CatchUp(recorder, streamed=True)))
        try:
            await self._within_limits(driver, turn, run)
        except (_FirstOutput, EngineError) as error:
            probed.error = error if isinstance(error, EngineError) else None
            if run.reached:
                await _stop_engine(driver, probed)
        if not self._state.session_id and run.reached and (chosen := engine.session_for(turn.response_id)):
            self._remains.discard(chosen)
        probed.history_as_messages = bool(driver.turn and driver.turn.history)
        self._remember(probed, run, files)
        return probed

    async def delete_sessions(self) -> None:
        """Leaves no session behind in an engine that can delete one."""
        for what in self._remains.noted:
            owned, link = OwnedSession(what.id, KEY_NAME, None), Link(self._agent.upstream)
            with contextlib.suppress(EngineError, TimeoutError):
                async with asyncio.timeout(self._seconds):
                    await delete_by_kind(self._agent.engine, what.kind, owned, link)

    def _turn(self, prompt: str, files: Sequence[Attachment], approve: bool) -> Turn:
        state = self._state
        return Turn(
            response_id=f"resp_{uuid.uuid4()}",
            thread_id=self._thread_id,
            key=KEY_NAME,
            user=None,
            model=self._agent.name,
            prompt="" if state.pauses else prompt,
            attachments=tuple(files),
            instructions=self._agent.settings.instructions,
            vars=self._vars,
            extra_fields=self._extra_fields,
            session_id=state.session_id,
            history=tuple(message for turn in self._turns[state.seen_depth :] for message in turn),
            memo=state.memo,
            remains=self._remains,
            answers=tuple(Answer(pause, approve, prompt) for pause in state.pauses.values()),
        )

    async def _within_limits(self, driver: Driver, turn: Turn, run: RunState) -> None:
        """Runs the driver under the config's time limits and the probe's own."""
        running, timeout = asyncio.create_task(driver.run(self._agent.engine, turn)), None
        try:
            while not (timeout or (await asyncio.wait([running], timeout=TIME_CHECK_SECONDS))[0]):
                timeout = overdue(run, self._agent.limits, now := time.monotonic())
                if now - run.started > self._seconds:
                    timeout = EngineTimeout(f"the turn did not end within {self._seconds:g} s")
        finally:
            running.cancel()
            await asyncio.wait([running])
        if timeout and running.cancelled():
            raise timeout
        running.result()

    def _remember(self, probed: ProbedTurn, run: RunState, files: Sequence[Attachment]) -> None:
        asked = Message(f"msg_{uuid.uuid4().hex}", "user", probed.prompt, tuple(files))
        steps = steps_of(probed.entries) if events.ToolCall in map(type, probed.entries) else ()
        self._turns.append((asked, Message(f"msg_{uuid.uuid4().hex}", "assistant", probed.text, steps=steps)))
        pauses = {str(at): entry for at, entry in enumerate(probed.entries) if type(entry) is events.Pause}
        # The probe stops at a turn that ends otherwise.
        self._state = state_after(run, self._state, "completed", pauses)


async def _stop_engine(driver: Driver, probed: ProbedTurn) -> None:
    probed.cancel_from = len(probed.trace.steps)
    try:
        await driver.stop_engine()
    except EngineError as error:
        probed.cancel_error = error
