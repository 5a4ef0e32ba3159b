"""The state machine from journal entries to output items. Every rendering of a response goes through it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, assert_never

from adapter.model.events import Break, FunctionCall, Pause, Progress, Reasoning, ToolCall, ToolResult, Usage
from adapter.model.ids import item_id
from adapter.model.journal import (
    Cited,
    End,
    Entry,
    Header,
    Made,
    MessageKind,
    Noted,
    Returned,
    Seam,
    Withdrawn,
    Withheld,
    rewritten,
)
from adapter.model.pieces import joined, text_of
from adapter.wire.annotations import Annotation, placed

Prose = Literal["message", "reasoning"]
Kind = Literal[
    Prose, "mcp_call", "mcp_approval_request", "function_call", "image_generation_call", "compaction"
]
ItemStatus = Literal["in_progress", "completed", "incomplete", "failed"]
_PREFIXES = {
    "message": "msg",
    "reasoning": "rs",
    "mcp_call": "mcp",
    "mcp_approval_request": "mcpr",
    "function_call": "fc",
    "image_generation_call": "ig",
    "compaction": "cmp",
}
BLANK_LINE = "\n\n"
PLAIN = MessageKind()


@dataclass(slots=True)
class Item:
    kind: Kind
    id: str
    index: int
    status: ItemStatus = "in_progress"
    deltas: list[str] = field(default_factory=list)
    call: ToolCall | Pause | FunctionCall | None = None
    result: ToolResult | None = None
    approval_request_id: str | None = None
    image: Made | None = None
    message_kind: MessageKind = PLAIN
    annotations: Sequence[Annotation] = ()
    """Known once the message is closed."""
    is_progress: bool = False
    """Callers get it as any other reasoning."""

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

    def renumbered(self, *, only_next: bool) -> None:
        """Hears that an earlier stream may have had other events from here on, or one other event."""

    def ending(self, end: End) -> None:
        """Hears that the end has come, before the items that are still open are closed."""

    def ended(self, end: End) -> None: ...


class Output:
    """A response's items, usage and end, as far as the entries that it has been fed."""

    def __init__(self, header: Header, listener: Listener | None = None) -> None:
        self.header = header
        self.items: list[Item] = []
        self.usage = Usage()
        self.end: End | None = None
        self.is_empty_reply = False
        self._listener = listener or Listener()
        self._writing: Item | None = None  # the open message or reasoning
        self._flowing: Item | None = None  # the message, if the last entry was its text
        self._calls: dict[str, Item] = {}  # shown calls that have no result yet
        self._decided = header.decided
        self._shows_tools = header.show_tools
        self._parted: list[int] = []  # its deltas that begin with a blank line of ours
        self._marks: list[tuple[int, Cited | Made]] = []  # its annotations, after so many deltas
        self._message_kind = PLAIN
        # These are shown at the end: a turn that fails after all asks nothing, and keeps no file.
        self._pauses: list[Pause] = []
        self._function_calls: list[FunctionCall] = []
        self._closing_marks: list[Cited | Made] = []
        self._images: dict[str, list[str]] = {}  # each file's base64 in pieces, if it has any
        self._noted: Noted | None = None
        self._break = False
        self._position = -1
        self._last_text_at = -1
        self._spoiled = False  # it has shown text that was then withdrawn, which only a stream can have

    @classmethod
    def of(cls, header: Header, entries: list[Entry]) -> "Output":
        output = cls(header)
        output.feed(entries)
        return output

    @property
    def has_final_text(self) -> bool:
        """Whether a message with some text comes after the last call that is shown."""
        last = self._last_shown()
        return last is not None and not all(map(str.isspace, last.deltas))

    def _last_shown(self) -> Item | None:
        return next((item for item in reversed(self.items) if item.kind != "reasoning"), None)

    def feed(self, entries: list[Entry]) -> None:
        for entry in entries:
            self._position += 1
            if self._spoiled:
                if isinstance(entry, End):
                    is_bad = entry.status in ("failed", "cancelled")
                    self._finish(entry if is_bad else rewritten(entry.at, has_answer=True))
            elif type(entry) is not str or not entry:
                self._flowing = None
                self._take(entry)
            elif item := self._flowing:  # the common case
                self._last_text_at = self._position
                item.deltas.append(entry)
                self._listener.delta("message", item, entry)
            else:
                self._last_text_at = self._position
                self._write("message", entry)
                self._flowing = self._writing

    def _take(self, entry: Entry) -> None:
        match entry:
            case End():
                self._finish(entry)
            case Usage():
                self.usage += entry
            case Reasoning():
                if self.header.show_reasoning:
                    self._write("reasoning", entry.delta)
            case Progress():
                self._report(entry)
            case Break():
                self._break = True
            case MessageKind():
                self._message_kind = PLAIN if entry == PLAIN else entry
            case ToolCall():
                self._call(entry)
            case ToolResult():
                self._result(entry)
            case Pause():
                self._pauses.append(entry)
            case FunctionCall():
                self._function_calls.append(entry)
            case Cited() if entry.back is not None and self._message:
                self._marks.append((len(self._message.deltas), entry))
            case Cited():
                self._closing_marks.append(Cited(entry.url, entry.title))
            case Made():
                if entry.id not in self._images:
                    self._closing_marks.append(Made(entry.id, entry.filename, entry.media_type))
                self._images.setdefault(entry.id, []).append(entry.image)
            case Noted():
                self._noted = entry
            case Withdrawn():
                self._spoiled = self._last_text_at >= entry.start
            case Withheld():
                self._shows_tools = False
            case Seam():
                self._listener.renumbered(only_next=not entry.after_crash)
            case str():  # text that was withdrawn
                self._listener.renumbered(only_next=False)
            case Returned():
                pass
            case _:
                assert_never(entry)

    @property
    def _message(self) -> Item | None:
        """The open message."""
        return self._writing if self._writing and self._writing.kind == "message" else None

    def _write(self, kind: Prose, text: str) -> None:
        item = self._writing
        if (
            item is None
            or item.kind != kind
            or (kind == "message" and item.message_kind is not self._message_kind)
        ):
            self._stop_writing("completed")
            item = self._writing = self._add(kind)
        elif self._break:
            self._parted.append(len(item.deltas))
            text = BLANK_LINE + text
        self._break = False
        item.deltas.append(text)
        self._listener.delta(kind, item, text)

    def _report(self, progress: Progress) -> None:
        """Shows progress as an item of its own. An open message stays open, so that it stays one."""
        item = self._add("reasoning")
        item.is_progress = True
        item.deltas.append(progress.text)
        self._listener.delta("reasoning", item, progress.text)
        self._close(item, "completed")

    def _call(self, call: ToolCall) -> None:
        if self._shows_tools:
            self._stop_writing("completed")
            self._calls[call.id] = self._add("mcp_call", call, approval_request_id=self._approval_of(call))
        else:
            self._break = True

    def _approval_of(self, call: ToolCall) -> str | None:
        """The request that this turn answers about the call. Each is about one call only."""
        for decided in self._decided:
            if decided.is_about(call):
                self._decided = tuple(other for other in self._decided if other is not decided)
                return decided.request_id
        return None

    def _result(self, result: ToolResult) -> None:
        if self._shows_tools and (item := self._calls.pop(result.id, None)):
            item.result = result
            self._close(item, "completed" if result.error is None else "failed")

    def _finish(self, end: End) -> None:
        self._listener.ending(end)
        for item in self._calls.values():
            self._close(item, "incomplete")
        if self._noted:
            if self._noted.compaction and end.status == "completed":
                self._close(self._add("compaction"), "completed")
        elif end.status == "completed":
            self._ensure_final_text()
            self._annotate_end()
            self._stop_writing("completed")
            for pause in self._pauses:
                self._close(self._add("mcp_approval_request", pause), "completed")
            for call in self._function_calls:
                self._close(self._add("function_call", call), "completed")
        else:
            if end.status == "incomplete":
                self._annotate_end()
            self._stop_writing("incomplete")
        self.end = end
        self._listener.ended(end)

    def _ensure_final_text(self) -> None:
        """Ends with a pause's question or `empty_reply` if need be, since frameworks post again otherwise."""
        if self._pauses:
            last = self._last_shown()
            missing = unasked_questions(self._pauses, last.text.strip() if last else "")
        else:
            self.is_empty_reply = not (self.has_final_text or self._function_calls or self._files())
            missing = [self.header.empty_reply] if self.is_empty_reply else []
        for text in missing:
            self._break, self._message_kind = True, PLAIN
            self._write("message", text)

    def _files(self) -> list[Made]:
        return [mark for mark in self._closing_marks if isinstance(mark, Made)]

    def _annotate_end(self) -> None:
        """Puts the files, and the sources that have no span, at the end of the last message."""
        if not self._closing_marks:
            return
        if self._message is None or self._message_kind.refusal:  # only an open text can take an annotation
            if self._function_calls and not self._files():
                return
            names = (
                mark.filename if isinstance(mark, Made) else mark.title or mark.url
                for mark in self._closing_marks
            )
            self._message_kind = PLAIN
            self._write("message", "\n".join(dict.fromkeys(names)))
        self._marks += ((0, mark) for mark in self._closing_marks)
        for file in self._files():
            if any(pieces := self._images[file.id]):
                item = self._add("image_generation_call", image=file)
                item.deltas = pieces
                self._close(item, "completed")

    def _add(self, kind: Kind, call: ToolCall | Pause | FunctionCall | None = None, **more: Any) -> Item:
        index = len(self.items)
        item = Item(kind, item_id(_PREFIXES[kind], self.header.id, str(index)), index, call=call, **more)
        item.message_kind = self._message_kind if kind == "message" else PLAIN
        self.items.append(item)
        self._listener.added(item)
        return item

    def _stop_writing(self, status: ItemStatus) -> None:
        if item := self._writing:
            if self._marks and not item.message_kind.refusal:
                item.annotations = placed(item.deltas, self._parted, len(BLANK_LINE), self._marks)
            self._writing, self._parted, self._marks = None, [], []
            self._close(item, status)

    def _close(self, item: Item, status: ItemStatus) -> None:
        item.status = status
        self._listener.done(item)


def unasked_questions(pauses: list[Pause], final_text: str) -> list[str]:
    """What a person must be asked for the pauses, beyond the text that the answer ends with."""
    questions = dict.fromkeys(
        pause.question.strip() or final_text or f"Approve {pause.name} with {pause.arguments}?"
        for pause in pauses
    )
    return [question for question in questions if question not in final_text]
