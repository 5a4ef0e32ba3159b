"""The state machine from journal entries to output items. Every rendering of a response goes through it."""

from dataclasses import dataclass, field
from typing import Literal, assert_never

from adapter.model.events import Break, Pause, Reasoning, ToolCall, ToolResult, Usage
from adapter.model.ids import item_id
from adapter.model.journal import End, Entry, Header, Withdrawn, rewritten
from adapter.model.pieces import joined, text_of

Prose = Literal["message", "reasoning"]
Kind = Literal[Prose, "mcp_call", "mcp_approval_request"]
ItemStatus = Literal["in_progress", "completed", "incomplete", "failed"]
_PREFIXES = {"message": "msg", "reasoning": "rs", "mcp_call": "mcp", "mcp_approval_request": "mcpr"}
BLANK_LINE = "\n\n"


@dataclass(slots=True)
class Item:
    kind: Kind
    id: str
    index: int
    status: ItemStatus = "in_progress"
    deltas: list[str] = field(default_factory=list)
    call: ToolCall | Pause | None = None
    result: ToolResult | None = None

    @property
    def text(self) -> str:
        return joined(self.deltas)

    @property
    def shown(self) -> str:
        """The text for a reply. A long one stays in its deltas, which all readers of a journal share."""
        text: str = text_of(self.deltas)
        return text


class Listener:
    """Hears each item's life in a legal order: added, its deltas, done."""

    def added(self, item: Item) -> None: ...

    def delta(self, kind: Prose, item: Item, text: str) -> None: ...

    def done(self, item: Item) -> None: ...

    def ending(self, end: End) -> None:
        """The end has come, and the items that are still open will now be closed."""

    def ended(self, end: End) -> None: ...


class Output:
    """A response's items, usage and end, as far as the entries that it has been fed."""

    def __init__(self, header: Header, listener: Listener | None = None) -> None:
        self.header = header
        self.items: list[Item] = []
        self.usage = Usage()
        self.end: End | None = None
        self.is_empty_reply = False
        self.has_withdrawal = False
        self._listener = listener or Listener()
        self._writing: Item | None = None  # the open message or reasoning
        self._calls: dict[str, Item] = {}  # shown calls that have no result yet
        self._pauses: list[Pause] = []
        self._break = False
        self._position = -1
        self._last_text_at = -1
        self._spoiled = False  # it has shown text that was then withdrawn, which only a stream can have

    @classmethod
    def of(cls, header: Header, entries: list[Entry]) -> "Output":
        output = cls(header)
        output.feed(entries)
        return output

    def feed(self, entries: list[Entry]) -> None:
        for entry in entries:
            self._position += 1
            if self._spoiled:
                if isinstance(entry, End):
                    self._finish(entry if entry.status in ("failed", "cancelled") else rewritten(entry.at))
            elif isinstance(entry, str):
                if entry:
                    self._last_text_at = self._position
                    self._write("message", entry)
            elif isinstance(entry, Reasoning):
                if self.header.show_reasoning:
                    self._write("reasoning", entry.delta)
            elif isinstance(entry, Break):
                self._break = True
            elif isinstance(entry, ToolCall):
                self._call(entry)
            elif isinstance(entry, ToolResult):
                self._result(entry)
            elif isinstance(entry, Pause):
                self._pauses.append(entry)  # shown at the end: a turn that fails after all asks nothing
            elif isinstance(entry, Usage):
                self.usage += entry
            elif isinstance(entry, Withdrawn):
                self.has_withdrawal = True
                self._spoiled = self._last_text_at >= entry.start
            elif isinstance(entry, End):
                self._finish(entry)
            else:
                assert_never(entry)

    def _write(self, kind: Prose, text: str) -> None:
        item = self._writing
        if item is None or item.kind != kind:
            item = self._writing = self._add(kind)
        elif self._break:
            text = BLANK_LINE + text
        self._break = False
        item.deltas.append(text)
        self._listener.delta(kind, item, text)

    def _call(self, call: ToolCall) -> None:
        if self.header.show_tools:
            self._calls[call.id] = self._add("mcp_call", call)
        else:
            self._break = True

    def _result(self, result: ToolResult) -> None:
        if item := self._calls.pop(result.id, None):
            item.result = result
            self._close(item, "completed" if result.error is None else "failed")

    def _finish(self, end: End) -> None:
        self._listener.ending(end)
        for item in self._calls.values():
            self._close(item, "incomplete")
        if end.status == "completed":
            self._ensure_final_text()
            self._stop_writing("completed")
            for pause in self._pauses:
                self._close(self._add("mcp_approval_request", pause), "completed")
        else:
            self._stop_writing("incomplete")
        self.end = end
        self._listener.ended(end)

    def _ensure_final_text(self) -> None:
        """Ends with a pause's question or `empty_reply` if need be, since frameworks post again otherwise."""
        last = next((item for item in reversed(self.items) if item.kind != "reasoning"), None)
        if self._pauses:
            final = last.text.strip() if last else ""
            questions = dict.fromkeys(
                pause.question.strip() or final or f"Approve {pause.name} with {pause.arguments}?"
                for pause in self._pauses
            )
            missing = [question for question in questions if question not in final]
        else:
            self.is_empty_reply = last is None or all(map(str.isspace, last.deltas))
            missing = [self.header.empty_reply] if self.is_empty_reply else []
        for text in missing:
            self._break = True
            self._write("message", text)

    def _add(self, kind: Kind, call: ToolCall | Pause | None = None) -> Item:
        self._stop_writing("completed")
        index = len(self.items)
        item = Item(kind, item_id(_PREFIXES[kind], self.header.id, str(index)), index, call=call)
        self.items.append(item)
        self._listener.added(item)
        return item

    def _stop_writing(self, status: ItemStatus) -> None:
        if self._writing:
            self._close(self._writing, status)
            self._writing = None

    def _close(self, item: Item, status: ItemStatus) -> None:
        item.status = status
        self._listener.done(item)
