"""The plain events of one turn, from what its rules say. It remembers enough to say nothing twice."""

from dataclasses import dataclass
from typing import Any

from adapter.expressions.language import ExpressionError
from adapter.model import events
from adapter.model.events import Event, arguments_text, as_text


class _Growing:
    """Text that can arrive as deltas, as snapshots of all of it, or as both."""

    def __init__(self) -> None:
        self.pieces: list[str] = []

    def beyond(self, snapshot: str) -> str:
        sent = "".join(self.pieces)
        self.pieces[:] = [sent]
        if not (snapshot.startswith(sent) or sent.startswith(snapshot)):
            raise ExpressionError("the engine replaced text that it had already sent")
        return snapshot[len(sent) :]


@dataclass(slots=True)
class _Tool:
    name: str = "tool"
    arguments: Any = None


class MappedEvents:
    def __init__(self, session_id: str | None) -> None:
        self.ready: list[Event] = []
        self.session_id = session_id
        self.has_text = False
        self.ended = False
        self._text = _Growing()
        self._reasoning = _Growing()
        self._held: dict[str, _Tool] = {}
        self._called: set[str] = set()
        self._answered: set[str] = set()
        self._usage = events.Usage()

    def session(self, session_id: Any) -> None:
        if session_id != "" and (named := as_text(session_id)) != self.session_id:
            self.session_id = named
            self.ready.append(events.Session(named))

    def text(self, value: Any) -> None:
        if delta := value if type(value) is str else as_text(value):
            if self._held:
                self._release_tools()
            self.has_text = True
            self._text.pieces.append(delta)
            self.ready.append(events.Text(delta))

    def text_so_far(self, value: Any) -> None:
        self.text(self._text.beyond(as_text(value)))

    def final_text(self, value: Any) -> None:
        if not self.has_text:
            self.text(value)

    def reasoning(self, value: Any) -> None:
        if delta := as_text(value):
            self._reasoning.pieces.append(delta)
            self.ready.append(events.Reasoning(delta))

    def reasoning_so_far(self, value: Any) -> None:
        self.reasoning(self._reasoning.beyond(as_text(value)))

    def break_(self) -> None:
        if any(self._text.pieces):
            self.ready.append(events.Break())
        self._text, self._reasoning = _Growing(), _Growing()

    def tool(
        self, id: Any, name: Any = None, arguments: Any = None, output: Any = None, error: Any = None
    ) -> None:
        """A call is held back while its arguments may still be filling in."""
        id = as_text(id)
        finished = output is not None or bool(error)
        if id not in self._called:
            tool = self._held.setdefault(id, _Tool())
            tool.name = as_text(name) if name else tool.name
            tool.arguments = tool.arguments if arguments is None else arguments
            if finished or (name and _whole(tool.arguments)):
                self._release_tool(id)
        if finished and id not in self._answered:
            self._answered.add(id)
            text = "" if output is None else as_text(output)
            self.ready.append(events.ToolResult(id, text, as_text(error) if error else None))

    def usage(self, input_tokens: Any = None, output_tokens: Any = None, *, add: bool) -> None:
        """Unless they `add` up, the numbers are the turn's totals so far."""
        before = self._usage
        more_in, more_out = _count(input_tokens), _count(output_tokens)
        if not add:
            more_in, more_out = max(more_in - before.input_tokens, 0), max(more_out - before.output_tokens, 0)
        if more_in or more_out:
            self._usage = events.Usage(before.input_tokens + more_in, before.output_tokens + more_out)
            self.ready.append(events.Usage(more_in, more_out))

    def pause(self, id: Any, name: Any, arguments: Any = None, question: Any = None) -> None:
        self._release_tools()
        id, asked = as_text(id), as_text(question or "")
        call_id = id if id in self._called else None
        self.ready.append(events.Pause(id, as_text(name), arguments_text(arguments), asked, call_id))
        self.done()

    def error(self, message: Any) -> None:
        self._end(events.Failure(as_text(message or "an error with no message")))

    def done(self) -> None:
        self._end(events.Done())

    def _end(self, event: Event) -> None:
        self._release_tools()
        self.ready.append(event)
        self.ended = True

    def _release_tools(self) -> None:
        for id in list(self._held):
            self._release_tool(id)

    def _release_tool(self, id: str) -> None:
        tool = self._held.pop(id)
        self._called.add(id)
        self.ready.append(events.ToolCall(id, tool.name, arguments_text(tool.arguments)))


def _whole(arguments: Any) -> bool:
    """Whether they are a JSON object with something in it."""
    return arguments not in (None, {}, "{}") and arguments_text(arguments) == as_text(arguments)


def _count(tokens: Any) -> int:
    """Engines built on protobuf send numbers as floats or as strings."""
    text = as_text(tokens or 0).removesuffix(".0")
    if not (text.isdecimal() and len(text) < 16):
        raise ExpressionError(f"{text[:80]!r} is not a number of tokens")
    return int(text)
