"""Builds a turn's answer from the events that the driver has checked."""

import contextlib
import functools
from collections.abc import Container
from typing import assert_never

from msgspec.structs import astuple, replace

from adapter.config.agent import AgentSettings
from adapter.config.limits import Limits
from adapter.engines.answer.budget import OutputBudget
from adapter.engines.answer.joiner import CROWDED_EVENTS, DeltaJoiner
from adapter.engines.answer.keeper import AnswerKeeper
from adapter.engines.answer.results import Results
from adapter.engines.errors import EngineError
from adapter.model import events
from adapter.model.errors import ApiError
from adapter.model.events import MOST_TOKENS, Reasoning, Text, ToolCall, ToolResult, Usage, token_count
from adapter.model.memory import Reservation
from adapter.model.offer import Format
from adapter.model.outlet import Outlet
from adapter.model.run_state import RunState
from adapter.model.turn import Turn
from adapter.schemas.pool import Checkers

# A longer one is cut, so that no write or read of the journal has to take it in one call.
LONGEST_DELTA = 256 * 1024


class AnswerBuilder:
    """Charges each event to the budget, and gives it to the keeper of the text or to the results."""

    def __init__(
        self,
        settings: AgentSettings,
        limits: Limits,
        state: RunState,
        outlet: Outlet,
        *,
        streamed: bool,
        held_steps: Container[str] = (),
        reservation: Reservation | None = None,
    ) -> None:
        """`streamed` says that a caller gets each entry as it comes, so that none can be taken back."""
        self.budget = OutputBudget(limits, state, reservation or Reservation())
        streamed = streamed and not outlet.holds_all
        self._keeper = AnswerKeeper(settings, state, outlet, streamed, self.budget.most_events, held_steps)
        self._results = Results(settings, limits, self._keeper, outlet)
        self.outlet = outlet
        self._state = state
        self._show = settings.show
        self._joiner: DeltaJoiner | None = None
        self._wanted: Format | None = None
        self._calls: dict[str, ToolCall] = {}
        self._waiting: set[str] = set()
        self._paused = False

    def expect_json(self, wanted: Format) -> None:
        """Holds all text, since only the end shows which message is the result."""
        self._wanted = wanted
        self._keeper.hold_all()

    def add_delta(self, event: Text | Reasoning, *, is_joined: bool = False) -> None:
        if len(delta := event.delta or "") > LONGEST_DELTA:
            for at in range(0, len(delta), LONGEST_DELTA):
                self.add_delta(replace(event, delta=delta[at : at + LONGEST_DELTA]), is_joined=is_joined)
        elif self.budget.events >= CROWDED_EVENTS and not is_joined:
            self._joiner = self._joiner or DeltaJoiner(functools.partial(self.add_delta, is_joined=True))
            self._joiner.add(event)
        elif delta:
            self.budget.spend(len(delta) if delta.isascii() else len(delta.encode()))
            if isinstance(event, Text):
                self._keeper.text(event)
            else:
                self._keeper.add(event)

    def add(self, event: events.Content, size: int, turn: Turn) -> None:
        """Takes any event but a delta or a file. `size` is the event's in the store."""
        keeper, spend = self._keeper, self.budget.spend
        if self._joiner:
            self._joiner.flush()
        match event:
            case events.WholeText():
                spend(keeper.growth(event))
                keeper.whole(event)
            case Usage():
                self._count(event)
            case ToolCall():
                self._call(event, size)
            case ToolResult():
                self._result(event, size, turn)
            case events.Break():
                spend(size)
                keeper.between(event)
            case events.Pause():
                spend(size)
                keeper.add(event)
                self._paused = True
            case events.FunctionCall():
                spend(size)
                self._results.call(event, turn.tools)
            case events.Data():
                spend(size)
                self._results.data = event
            case events.MessageStart():
                spend(size)
                keeper.start(event)
            case events.Citation():
                if (event.url or event.title) and (not event.retrieved or "sources" in self._show):
                    spend(size)
                    keeper.cite(event)
            case events.Progress():
                if event.text and "progress" in self._show:
                    spend(size)
                    keeper.add(event)
            case _:
                assert_never(event)

    async def add_file(self, file: events.MadeFile) -> None:
        self.budget.spend(await self._results.file(file, self.budget.bytes_left))

    async def finish(self, done: events.Done, checkers: Checkers, key: str) -> events.Done:
        """Shows all that was held, and the results. Returns the turn's last word."""
        if self._joiner:
            self._joiner.flush()
        done = events.Done() if self._paused else done
        await self._results.show(done, self._wanted, checkers, key, paused=self._paused)
        return await self.outlet.finish(done)

    def follow(self, before: "AnswerBuilder") -> None:
        """Takes the place of an answer whose run is read again from its start."""
        self._state.usage = Usage()
        self.budget.uncounted -= self.budget.reservation.part("output")
        if before._wanted:
            self.expect_json(before._wanted)

    def abandon(self) -> None:
        """Drops the text that is still held. A turn that has ended well has none."""
        self.fall_silent()
        self._keeper.abandon()
        self.outlet.fall_silent()  # what the keeper has just passed on may have set a stage to work again

    def fall_silent(self) -> None:
        """Leaves no delta waiting for a timer, and no stage at work."""
        if self._joiner:  # the turn has its cause of failure already, if anything still waits
            with contextlib.suppress(EngineError, ApiError):
                self._joiner.flush()
            self._joiner = None  # it refers back to this builder
        self.outlet.fall_silent()

    def _call(self, call: ToolCall, size: int) -> None:
        """Records a call once, though engines repeat it. After its result, another may take its id."""
        if call.id not in self._waiting and self._calls.get(call.id) != call:
            self._calls[call.id] = call
            self._waiting.add(call.id)
            self.budget.spend(size)
            self._keeper.between(call)

    def _result(self, result: ToolResult, size: int, turn: Turn) -> None:
        """Records the result of a call that waits for one, or of the call that the last turn paused at."""
        if result.id not in self._calls:
            for pause in (answer.pause for answer in turn.answers if answer.pause.call_id == result.id):
                self._call(ToolCall(result.id, pause.name, pause.arguments), len(pause.arguments))
        if result.id in self._waiting:
            self._waiting.remove(result.id)
            self.budget.spend(size)
            self._keeper.between(result)

    def _count(self, event: Usage) -> None:
        """Records tokens. A count may correct an earlier one, but no total goes below 0."""
        pairs = zip(astuple(event), astuple(self._state.usage), strict=True)
        more = Usage(*(min(max(token_count(count), -total), MOST_TOKENS - total) for count, total in pairs))
        self.budget.spend(1)
        usage = self._state.usage = self._state.usage + more
        self._keeper.add(more)
        if usage.input_tokens or usage.output_tokens:
            self.budget.tokens_were_reported()
