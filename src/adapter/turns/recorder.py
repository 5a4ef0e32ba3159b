"""Writes a connector's events into the journal, and lets nothing in that could not be stored or shown."""

import time
from collections.abc import AsyncIterator
from typing import Any

import msgspec

from adapter.engines.errors import EngineError
from adapter.model.events import (
    Break,
    Done,
    Event,
    Failure,
    Memo,
    Pause,
    Reasoning,
    Session,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)
from adapter.model.trace import Trace
from adapter.model.turn import Turn
from adapter.turns.journal import Journal

MOST_TOKENS = 1 << 40
_CHECKED = msgspec.json.Decoder(Session | Memo | Reasoning | Break | ToolCall | ToolResult | Pause)


class Recorder:
    def __init__(self, journal: Journal, output_bytes: int, trace: Trace | None) -> None:
        self.session_id: str | None = None
        self.memo: Memo | None = None
        self.first_delta_at: float | None = None
        self._journal = journal
        self._limit = self._room = output_bytes
        self._trace = trace
        self._calls: dict[str, ToolCall] = {}
        self._waiting: set[str] = set()
        self._tokens = 0

    @property
    def heard(self) -> bool:
        """Whether the engine has shown that it is at work on this turn."""
        return bool(self._journal.entries)

    async def record(self, events: AsyncIterator[Event], turn: Turn) -> Done | Failure:
        append, trace = self._journal.append, self._trace
        async for event in events:
            if trace:
                trace.note("event", event)
            if type(event) is Text:
                if delta := event.delta:
                    self._room -= len(delta) if delta.isascii() else len(delta.encode())
                    if self._room < 0:
                        raise self._too_much()
                    if self.first_delta_at is None:
                        self.first_delta_at = time.monotonic()
                    append(delta)
            elif isinstance(event, Done | Failure):
                return event
            elif isinstance(event, Usage):
                self._spend(1)
                append(Usage(self._count(event.input_tokens), self._count(event.output_tokens)))
            else:
                self._other(event, turn)
        raise EngineError("the reply ended before the run did")

    def _other(self, event: Event, turn: Turn) -> None:
        # What is kept is what the store will give back, so a value that it could not hold fails here.
        encoded = msgspec.json.encode(event)
        try:
            event = _CHECKED.decode(encoded)
        except msgspec.ValidationError as error:
            raise EngineError(f"a malformed {type(event).__name__} event: {error}") from None
        match event:
            case Session():
                if event.id:
                    self.session_id = turn.session_id = event.id
            case Memo():
                self.memo = event
            case Reasoning():
                if event.delta:
                    self._spend(len(event.delta.encode()))
                    self._journal.append(event)
            case ToolCall():
                self._spend(len(encoded))
                self._call(event)
            case ToolResult():
                self._spend(len(encoded))
                self._result(event, turn)
            case Break() | Pause():
                self._spend(len(encoded))
                self._journal.append(event)

    def _call(self, call: ToolCall) -> None:
        """Engines repeat a call in later snapshots. Once it has its result, another may take its id."""
        if call.id not in self._waiting and self._calls.get(call.id) != call:
            self._calls[call.id] = call
            self._waiting.add(call.id)
            self._journal.append(call)

    def _result(self, result: ToolResult, turn: Turn) -> None:
        if result.id not in self._calls:
            for pause in (answer.pause for answer in turn.answers if answer.pause.call_id == result.id):
                self._call(ToolCall(result.id, pause.name, pause.arguments))
        if result.id in self._waiting:
            self._waiting.remove(result.id)
            self._journal.append(result)

    def _count(self, tokens: Any) -> int:
        if type(tokens) not in (int, float) or not 0 <= tokens <= MOST_TOKENS - self._tokens or tokens % 1:
            raise EngineError(f"usage must be a whole number of tokens, not {str(tokens)[:100]!r}")
        self._tokens += int(tokens)
        return int(tokens)

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise self._too_much()

    def _too_much(self) -> EngineError:
        return EngineError(f"the turn's output is larger than limits.output_bytes ({self._limit})")
