"""The plain events of one turn, from what its rules say. It remembers enough to say nothing twice."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from adapter.config.agent import AgentSettings
from adapter.engines.mapped.answers import OWN_TOKEN
from adapter.engines.mapped.beyond_text import BeyondText
from adapter.engines.toolkit.finish_reasons import finished
from adapter.engines.toolkit.running_text import RunningText
from adapter.model import events
from adapter.model.events import Event, arguments_text, as_text
from adapter.model.turn import EngineIds


@dataclass(slots=True)
class _Tool:
    name: str = "tool"
    arguments: Any = None


class MappedEvents(BeyondText):
    def __init__(self, settings: AgentSettings, session_id: str | None, ids: EngineIds) -> None:
        super().__init__(settings)
        self.session_id = session_id
        self.ended: events.Done | events.Failure | None = None
        self.paused: set[str] = set()
        self._ids = ids
        self._text = RunningText()
        self._thought: list[str] = []
        self._finish_reason: Any = None
        self._held: dict[str, _Tool] = {}
        self._called: set[str] = set()
        self._answered: set[str] = set()
        self._usage = events.Usage()

    @property
    def has_text(self) -> bool:
        return self._text.any

    def session(self, session_id: Any) -> None:
        if session_id != "" and (named := as_text(session_id)) != self.session_id:
            self.session_id = named
            self._ids.note_session(named)  # a stateless agent's event goes no further
            self.ready.append(events.Session(named))

    def run(self, run_id: Any) -> None:
        self._ids.note_run(run_id)

    def step(self, name: Any) -> None:
        self._text.step = as_text(name)

    def text(self, value: Any, tentative: bool = False) -> None:
        self._say(self._text.more, value, tentative)

    def text_so_far(self, value: Any, tentative: bool = False) -> None:
        if not self._text.has(snapshot := as_text(value)):
            self._say(self._text.snapshot, snapshot, tentative)

    def final_text(self, value: Any, tentative: bool = False) -> None:
        self._say(self._text.final, value, tentative)

    def closing_text(self, value: Any, tentative: bool = False) -> None:
        self._say(self._text.closing, value, tentative)

    def result(self, value: Any, tentative: bool = False) -> None:
        self._say(self._text.result, value, tentative)

    def replace_text(self, value: Any, tentative: bool = False) -> None:
        self.ready += self._text.replace(as_text(value), tentative)

    def reasoning(self, value: Any) -> None:
        if delta := as_text(value):
            self._thought.append(delta)
            self.ready.append(events.Reasoning(delta))

    def reasoning_so_far(self, value: Any) -> None:
        """Adds a snapshot's new reasoning. None can be taken back, so one that differs is a new paragraph."""
        snapshot, said = as_text(value), "".join(self._thought)
        if not said.startswith(snapshot):
            self.reasoning(snapshot[len(said) :] if snapshot.startswith(said) else f"\n\n{snapshot}")
            self._thought = [snapshot]

    def break_(self) -> None:
        self.ready += self._text.break_()
        self._thought = []

    def tool(
        self, id: Any, name: Any = None, arguments: Any = None, output: Any = None, error: Any = None
    ) -> None:
        """Notes a call or its result. A call is held back while its arguments may still be filling in."""
        id = as_text(id)
        has_result = output is not None or bool(error)
        if id not in self._called:
            tool = self._held.setdefault(id, _Tool())
            tool.name = as_text(name) if name else tool.name
            tool.arguments = tool.arguments if arguments is None else arguments
            if has_result or (name and _whole(tool.arguments)):
                self._release_tool(id)
        if has_result and id not in self._answered:
            self._answered.add(id)
            text = "" if output is None else as_text(output)
            self.ready.append(events.ToolResult(id, text, as_text(error) if error else None))

    def usage(self, *, add: bool, **counts: Any) -> None:
        """Unless they `add` up, the numbers are the turn's totals so far."""
        more = {name: events.token_count(count) for name, count in counts.items()}
        if not add:
            more = {name: max(count - getattr(self._usage, name), 0) for name, count in more.items()}
        if any(more.values()):
            self._usage += (usage := events.Usage(**more))
            self.ready.append(usage)

    def finish_reason(self, reason: Any) -> None:
        self._finish_reason = reason or self._finish_reason

    def pause(
        self, id: Any, name: Any, arguments: Any = None, question: Any = None, token: Any = None
    ) -> None:
        """The reader ends the turn, once the event has given all its pauses."""
        self._release_tools()
        if (id := as_text(id)) not in self.paused:
            self.paused.add(id)
            call_id, asked = id if id in self._called else None, as_text(question or "")
            kept = None if token is None else {OWN_TOKEN: token}
            self.ready.append(
                events.Pause(id, as_text(name), arguments_text(arguments), asked, call_id, kept)
            )

    def error(self, message: Any) -> None:
        self._end(events.Failure(as_text(message or "an error with no message")))

    def done(self) -> None:
        self._end(events.Done() if self.paused else finished(self._finish_reason))

    def _say(self, how: Callable[[str, bool], list[Event]], value: Any, tentative: bool) -> None:
        text = value if type(value) is str else as_text(value)
        if self._held and text:
            self._release_tools()
        self.ready += how(text, tentative)

    def _end(self, event: events.Done | events.Failure) -> None:
        self._release_tools()
        self.ready.append(event)
        self.ended = event

    def _release_tools(self) -> None:
        for id in list(self._held):
            self._release_tool(id)

    def _release_tool(self, id: str) -> None:
        tool = self._held.pop(id)
        self._called.add(id)
        self._text.tool_call()
        self.ready.append(events.ToolCall(id, tool.name, arguments_text(tool.arguments)))


def _whole(arguments: Any) -> bool:
    """Whether they are a JSON object with something in it."""
    return arguments not in (None, {}, "{}") and arguments_text(arguments) == as_text(arguments)
