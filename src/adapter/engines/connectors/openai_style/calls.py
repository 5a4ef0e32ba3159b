"""Calls of the caller's tools, as an OpenAI-style server makes them and as it gets them again."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from adapter.model.events import FunctionCall, Text, ToolCall, ToolResult, arguments_text
from adapter.model.turn import NOT_RUN, Message, Turn


@dataclass(slots=True)
class SentCall:
    id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)


@dataclass(slots=True)
class Round:
    """What the model said at one go, and each of its calls with the caller's output."""

    text: str = ""
    calls: list[tuple[ToolCall, str]] = field(default_factory=list)


class _Ids:
    """Servers leave out a call's id, or use one again, and then refuse a history in which that shows."""

    def __init__(self) -> None:
        self._used: set[str] = set()

    def unique(self, id: str) -> str:
        while not id or id in self._used:  # Mistral takes only nine letters or digits
            id = hashlib.sha256(f"{id} {len(self._used)}".encode()).hexdigest()[:9]
        self._used.add(id)
        return id


def function_calls(calls: Iterable[SentCall]) -> Iterator[FunctionCall]:
    """Yields the calls. Each token is the server's own id, for one that keeps the thread."""
    ids = _Ids()
    for call in calls:
        yield FunctionCall(ids.unique(call.id), call.name, arguments_text(call.arguments), call.id)


def outputs_outside_history(turn: Turn) -> list[tuple[FunctionCall, str]]:
    """The calls of the turn before, each with its output, unless the history holds them."""
    if any(message.client_calls for message in turn.history):
        return []
    outputs = [(result.call, result.output) for result in turn.results]
    return outputs + [(call, NOT_RUN) for call in turn.abandoned]


def replayed(turn: Turn) -> Iterator[Message | Round]:
    """What the server has not seen before this turn's prompt. Tools that it ran itself are left out."""
    ids = _Ids()
    if turn.session_id is None and (outputs := outputs_outside_history(turn)):
        yield Round("", [(ToolCall(call.id, call.name, call.arguments), text) for call, text in outputs])
    for message in turn.history:
        if message.client_calls:
            yield from _rounds(message, ids)
        else:
            yield message


def _rounds(message: Message, ids: _Ids) -> Iterator[Message | Round]:
    said: list[str] = []
    waiting: dict[str, ToolCall] = {}
    answered: list[tuple[ToolCall, str]] = []
    for step in message.steps:
        if isinstance(step, Text):
            said.append(step.delta)
        elif isinstance(step, ToolResult):
            if call := waiting.pop(step.id, None):
                own = ToolCall(ids.unique(call.id), call.name, call.arguments)
                answered.append((own, step.error or step.output))
            if answered and not waiting:
                yield Round("\n\n".join(said), answered)
                said, answered = [], []
        elif step.id in message.client_calls:
            waiting[step.id] = step
    if said:
        yield Message(message.id, "assistant", "\n\n".join(said))
