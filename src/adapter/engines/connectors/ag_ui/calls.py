"""The tool calls of one run, and which of them the run has left to its client."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from adapter.engines.connectors.ag_ui.shapes import Sent
from adapter.model.events import ToolCall, arguments_text, as_text


@dataclass(slots=True)
class Call:
    id: str
    name: str
    inner: bool = False
    chunked: bool = False
    parent: str | None = None
    pieces: list[str] = field(default_factory=list)
    said_before: int = 0
    """How many pieces of text the run had written when it began."""
    answered: bool = False

    @property
    def arguments(self) -> str:
        return arguments_text("".join(self.pieces))


class Calls(dict[str, Call]):
    def __init__(self, earlier: Iterable[ToolCall] = ()) -> None:
        self.earlier = {call.id: call for call in earlier}
        """Those of the runs before a pause that still have no result."""
        self.current = ""
        """The call that an event with no id means."""
        self.open: dict[str, Call] = {}
        """Those whose arguments may still grow."""

    def collect(self, sent: Sent, said: int) -> None:
        self.current = call_id = sent.tool_call_id or self.current
        if call_id not in self:
            inner, chunked = bool(sent.subagent_run_id), sent.type == "TOOL_CALL_CHUNK"
            self[call_id] = self.open[call_id] = Call(call_id, "tool", inner, chunked, said_before=said)
        if call := self.open.get(call_id):
            call.name, call.parent = sent.tool_call_name or call.name, sent.parent_message_id or call.parent
            if sent.delta:
                call.pieces.append(as_text(sent.delta))

    def known(self, call_id: str | None) -> Call | ToolCall | None:
        return self.get(call_id or "") or self.earlier.get(call_id or "")

    def unanswered(self) -> list[ToolCall]:
        """The agent's own calls with no result, in this run or before the pause that it goes on from."""
        left = (call for call in self.values() if not (call.answered or call.inner))
        return [
            *(
                self.earlier | {call.id: ToolCall(call.id, call.name, call.arguments) for call in left}
            ).values()
        ]

    def waiting(self, offered: Container[str], said: int, last: Container[str]) -> list[Call]:
        """Those with no result that are the caller's, or that no text follows. `last` end the snapshot.

        Text after a call of the agent's own tool shows that it ran, on a server that sends no results.
        """
        return [
            call
            for call in self.values()
            if not call.answered
            and (call.name in offered or (not call.inner and (call.said_before == said or call.id in last)))
        ]
