"""Runs a connector for one turn, and checks its events. The server, the probe and the tests all use it."""

import asyncio
import contextlib
import dataclasses
import math
import time
from collections.abc import AsyncGenerator, Callable, Container
from typing import TypeVar, assert_never

import msgspec
from msgspec.structs import astuple

from adapter.engines.agent import Agent
from adapter.engines.answer.crowding import CROWDED_EVENTS, EVENT_BYTES, DeltaJoiner, most_events
from adapter.engines.answer.keeper import AnswerKeeper
from adapter.engines.answer.results import KeepFile, Results
from adapter.engines.errors import BadAttachment, EngineError, EngineTimeout, SessionLost, Unreachable
from adapter.engines.registry import is_built_in
from adapter.engines.transport.link import Link
from adapter.model.events import (
    MOST_TOKENS,
    Break,
    Citation,
    Data,
    Done,
    Event,
    Failure,
    FunctionCall,
    InlineEvent,
    MadeFile,
    Memo,
    MessageStart,
    Pause,
    Progress,
    Reasoning,
    Session,
    Text,
    ToolCall,
    ToolResult,
    Usage,
    WholeText,
    token_count,
)
from adapter.model.journal import Entry
from adapter.model.offer import Format
from adapter.model.room import Hold
from adapter.model.turn import Turn

E = TypeVar("E", bound=Event)
CANCEL_SECONDS = 5
# Output is counted among the bytes in flight in steps of this size.
COUNTED_BYTES = 64 * 1024
BYTES_PER_TOKEN = 4
# An engine that is ahead never makes its reader wait, so other streams are let in after so many events.
EVENTS_IN_A_ROW = 512


class StoppedShort(EngineError):
    """The connector's events ended without `Done` or `Failure`."""


class Driver:
    """Turns a connector's events into journal entries, and lets none by that could not be stored or shown."""

    def __init__(
        self,
        agent: Agent,
        link: Link,
        append: Callable[[Entry], None],
        *,
        streamed: bool,
        position: int = 0,
        held_steps: Container[str] = (),
        hold: Hold | None = None,
        keep_file: KeepFile | None = None,
    ) -> None:
        """`append` adds to a journal that has `position` entries already.

        `streamed` says that a caller gets each entry as it comes, so that none can be taken back.
        """
        self.link = link
        self.engine = agent.engine
        """The connector of the backend that the turn is on."""
        self.turn: Turn | None = None
        """As the connector got it."""
        self.session_id: str | None = None
        """The session that the connector named, if it did."""
        self.memo: Memo | None = None
        self.heard = False
        """Whether the engine has shown that it is at work on this turn."""
        self.started = time.monotonic()
        self.hold = hold or Hold()
        self._agent = agent
        self._most_events = most_events(agent.limits.output_bytes)
        self._answer = AnswerKeeper(
            agent.settings,
            append,
            streamed=streamed,
            most_events=self._most_events,
            position=position,
            held_steps=held_steps,
        )
        self._bytes = self._events = 0
        self._at_usage: tuple[int, int] | None = None  # the two, when the engine last reported tokens
        self._uncounted = 0
        self._waits_for_room = self._is_done = False
        self._joiner: DeltaJoiner | None = None
        self._results = Results(agent.settings, agent.limits, agent.checkers, self._answer, keep_file)
        self._wanted: Format | None = None
        self._calls: dict[str, ToolCall] = {}
        self._waiting: set[str] = set()
        self._usage = Usage()
        self._paused = False

    async def run(self, turn: Turn) -> Done | Failure:
        """Returns the engine's last word, or raises `EngineError`. A reseed or a move runs it again."""
        if wanted := turn.format:
            self._wanted = wanted
            self._answer.hold_all()  # only the end shows which message is the result
            if not self.engine.abilities.format:
                turn = dataclasses.replace(turn, format=None)
        self.turn = turn = self._agent.fallback.prepare(turn)
        if not is_built_in(self.engine):
            self.link.presume_reached()
        try:
            last = await self._listen(turn)
            if isinstance(last, Done):
                self._is_done = True
                await self._results.show(last, self._wanted, turn.key, paused=self._paused)
            return last
        except (Unreachable, BadAttachment, SessionLost) as error:  # each says that nothing has run
            if self.heard and isinstance(error, Unreachable):
                raise EngineError(str(error)) from error
            self.link.drop_presumption()
            raise
        finally:
            if self._joiner:  # the turn has its cause of failure already, if anything still waits
                with contextlib.suppress(EngineError):
                    self._joiner.flush()
                self._joiner = None  # it refers back to this driver
            self._answer.abandon()

    @property
    def first_delta_seconds(self) -> float | None:
        first = self._answer.first_text_at
        return None if first is None else first - self.started

    def unreported_tokens(self, *, ended_well: bool) -> int:
        """Estimates what the engine has spent since its last report. A finished run's report is whole."""
        if not (self.turn and self.link.reached) or (ended_well and self._at_usage):
            return 0
        size, events = self._at_usage or (0, 0)
        written = max(math.ceil((self._bytes - size) / BYTES_PER_TOKEN), self._events - events)
        if self._at_usage:
            return written
        sent = (self.turn.prompt, self.turn.instructions, *(message.text for message in self.turn.history))
        return written + math.ceil(sum(map(len, sent)) / BYTES_PER_TOKEN)

    def forget_session(self) -> None:
        """Drops what the connector said of a session that has turned out to be lost, or out of reach."""
        self.session_id = self.memo = None

    async def stop_engine(self) -> None:
        """Tells the engine to stop a run that may still be going. Raises `EngineError` if that fails."""
        if self.turn and self.link.reached:
            try:
                async with asyncio.timeout(CANCEL_SECONDS):
                    await self.engine.cancel(self.turn, self.link)
            except TimeoutError:
                raise EngineTimeout(f"no reply within {CANCEL_SECONDS} s") from None

    def overdue(self, now: float) -> EngineTimeout | None:
        """The time limit that the turn has passed, if any. Its owner asks, so that no turn needs a timer."""
        limits = self._agent.limits
        if now - self.link.last_heard > limits.silence_seconds and not (
            self._waits_for_room or self._is_done
        ):
            return EngineTimeout(
                f"the engine was silent for limits.silence_seconds ({limits.silence_seconds:g})"
            )
        if now - self.started > limits.turn_seconds:
            return EngineTimeout(f"the turn ran for limits.turn_seconds ({limits.turn_seconds:g})")
        return None

    async def _listen(self, turn: Turn) -> Done | Failure:
        link, trace, count = self.link, self.link.trace, 0
        async with contextlib.aclosing(self.engine.run(turn, link)) as events:
            async for event in events:
                link.last_heard = time.monotonic()
                try:
                    if trace:
                        trace.note("event", event)
                    is_crowded = self._events >= CROWDED_EVENTS
                    if type(event) is Text and not is_crowded:  # the common case, without the long branch
                        self._text(event)
                    elif isinstance(event, MadeFile):
                        room = self._agent.limits.output_bytes - self._bytes
                        self._spend(await self._results.file(event, room))
                    elif last := (self._take_crowded if is_crowded else self._take)(event, turn):
                        return last
                    if self._uncounted > COUNTED_BYTES:
                        await self._make_room()
                    if not (count := count + 1) % EVENTS_IN_A_ROW:
                        await asyncio.sleep(0)
                except (Exception, asyncio.CancelledError):
                    await _hang_up(events)
                    raise
        raise StoppedShort("the reply ended before the run did")

    async def _make_room(self) -> None:
        """While the process is full the engine's reply is left unread, so that no answer is lost."""
        size, self._uncounted = self.hold.part("output") + self._uncounted, 0
        self._waits_for_room = True
        await self.hold.grow("output", size)
        self._waits_for_room, self.link.last_heard = False, time.monotonic()

    def _take_crowded(self, event: InlineEvent, turn: Turn) -> Done | Failure | None:
        if self._joiner is None:
            self._joiner = DeltaJoiner(lambda joined: self._take(joined, turn))
        if type(event) is Text or type(event) is Reasoning:
            self._joiner.add(event)
            return None
        self._joiner.flush()
        return self._take(event, turn)

    def _take(self, event: InlineEvent, turn: Turn) -> Done | Failure | None:
        match event:
            case Text():
                self._text(event)
            case WholeText():
                self._spend(self._answer.growth(whole := _storable(event)[0]))
                self._answer.whole(whole)
            case Done():
                return Done() if self._paused else _storable(event)[0]
            case Failure():
                return event
            case Usage():
                self._count(event)
            case Session():
                if named := _storable(event)[0].id:
                    if named != turn.session_id:  # in case the thread does not come to use it
                        turn.remains.discard(named)
                    self.session_id = turn.session_id = named
            case Memo():
                self.memo = _storable(event)[0]
            case Reasoning():
                if (thought := _storable(event)[0]).delta:
                    self._spend(len(thought.delta.encode()))
                    self._answer.add(thought)
            case ToolCall():
                self._call(event)
            case ToolResult():
                self._result(event, turn)
            case Break():
                self._answer.between(self._paid(event))
            case Pause():
                self._answer.add(self._paid(event))
                self._paused = True
            case FunctionCall():
                self._results.call(self._paid(event), turn.tools)
            case Data():
                self._results.data = self._paid(event)
            case MessageStart():
                self._answer.start(self._paid(event))
            case Citation():
                if (event.url or event.title) and (
                    not event.retrieved or "sources" in self._agent.settings.show
                ):
                    self._answer.cite(self._paid(event))
            case Progress():
                if event.text and "progress" in self._agent.settings.show:
                    self._answer.add(self._paid(event))
            case _:
                assert_never(event)
        return None

    def _text(self, event: Text) -> None:
        if delta := event.delta:
            self._spend(len(delta) if delta.isascii() else len(delta.encode()))
            self._answer.text(event)

    def _call(self, event: ToolCall) -> None:
        """Records a call once, though engines repeat it. After its result, another may take its id."""
        call, size = _storable(event)
        if call.id not in self._waiting and self._calls.get(call.id) != call:
            self._calls[call.id] = call
            self._waiting.add(call.id)
            self._spend(size)
            self._answer.between(call)

    def _result(self, event: ToolResult, turn: Turn) -> None:
        """Records the result of a call that waits for one, or of the call that the last turn paused at."""
        result, size = _storable(event)
        if result.id not in self._calls:
            for pause in (answer.pause for answer in turn.answers if answer.pause.call_id == result.id):
                self._call(ToolCall(result.id, pause.name, pause.arguments))
        if result.id in self._waiting:
            self._waiting.remove(result.id)
            self._spend(size)
            self._answer.between(result)

    def _count(self, event: Usage) -> None:
        """Records tokens. A count may correct an earlier one, but no total goes below 0."""
        more = Usage(
            *(
                min(max(token_count(count), -total), MOST_TOKENS - total)
                for count, total in zip(astuple(event), astuple(self._usage), strict=True)
            )
        )
        self._usage += more
        self._spend(1)
        self._answer.add(more)
        if self._usage.input_tokens or self._usage.output_tokens:
            self._at_usage = self._bytes, self._events

    def _paid(self, event: E) -> E:
        storable, size = _storable(event)
        self._spend(size)
        return storable

    def _spend(self, size: int) -> None:
        if not self.heard:
            self.heard = True
            self.link.prove_reached()
        self._bytes += size
        self._events += 1
        self._uncounted += size + EVENT_BYTES
        limit = self._agent.limits.output_bytes
        if self._bytes > limit:
            raise EngineError(f"the turn's output is larger than limits.output_bytes ({limit})")
        if self._events > self._most_events:
            raise EngineError(f"the turn's events take more memory than limits.output_bytes ({limit})")


def _storable(event: E) -> tuple[E, int]:
    """The event as the store would give it back, and its size there. What it cannot hold fails here."""
    encoded = msgspec.json.encode(event)
    try:
        return msgspec.json.decode(encoded, type=type(event)), len(encoded)
    except msgspec.ValidationError as error:
        raise EngineError(f"a malformed {type(event).__name__} event: {error}") from None


async def _hang_up(events: AsyncGenerator[Event, None]) -> None:
    """Stops a connector as a cancel does. Merely closed, it would keep its connection for the next turn."""
    with contextlib.suppress(asyncio.CancelledError, StopAsyncIteration):
        await events.athrow(asyncio.CancelledError())
