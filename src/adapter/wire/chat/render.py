"""A journal as a chat completion. Tools that the engine ran are left out: clients would run them again."""

from typing import Literal, assert_never

from msgspec import UNSET

from adapter.model.events import FunctionCall, Usage
from adapter.model.ids import call_id
from adapter.model.journal import Cited, End, Header
from adapter.model.pieces import text_of
from adapter.wire.chat import objects
from adapter.wire.errors import may_be_repeated, stream_error
from adapter.wire.habits import USUAL, Habits
from adapter.wire.output import BLANK_LINE, Item, Output, Prose
from adapter.wire.renderer import Renderer
from adapter.wire.shapes import ErrorReply

Field = Literal["content", "refusal", "reasoning_content"]


def completion_object(output: Output) -> objects.ChatCompletion:
    def joined(field: Field) -> str:
        parts: list[str] = []
        for item in output.items:
            if _field(item) == field:
                parts += (BLANK_LINE, *item.deltas)
        text: str = text_of(parts[1:])
        return text

    answer = objects.ChatAnswer(
        content=joined("content"),
        reasoning_content=joined("reasoning_content") or UNSET,
        refusal=joined("refusal") or None,
        annotations=_annotations(output) or UNSET,
        tool_calls=_tool_calls(output) or UNSET,
    )
    if answer.refusal or answer.tool_calls:
        answer.content = answer.content or None
    choice = objects.ChatChoice(answer, _finish_reason(output))
    return objects.ChatCompletion(*_head(output.header), [choice], _usage(output.usage))


class ChatStream(Renderer):
    """Renders chunks. Items of one kind share a field, with a blank line between them."""

    def __init__(self, header: Header, habits: Habits = USUAL, *, include_usage: bool) -> None:
        super().__init__(header)
        self._habits = habits
        self._head = _head(header)
        self._include_usage = include_usage
        self._begun: set[Field] = set()
        self._chunk(objects.ChatDelta("assistant", ""))

    def added(self, item: Item) -> None:
        if field := _field(item):
            if field in self._begun:
                self.delta("reasoning" if field == "reasoning_content" else "message", item, BLANK_LINE)
            self._begun.add(field)

    def delta(self, kind: Prose, item: Item, text: str) -> None:
        delta = text_of([text])
        if kind == "reasoning":
            self._chunk(objects.ChatDelta(reasoning_content=delta))
        elif item.message_kind.refusal:
            self._chunk(objects.ChatDelta(refusal=delta))
        else:
            self._chunk(objects.ChatDelta(content=delta))

    def ended(self, end: End) -> None:
        end = self._habits.end_of(self.output)
        if end.status == "failed":
            self.failure = end
            if self._habits.repeats_raised_errors and not may_be_repeated(end):
                self._chunk(objects.ChatDelta(content=" "))  # it repeats nothing that has said something
            self._events.append(ErrorReply(stream_error(end)))
        else:
            if annotations := _annotations(self.output):
                self._chunk(objects.ChatDelta(annotations=annotations))
            for index, call in enumerate(_tool_calls(self.output)):
                call.index = index
                self._chunk(objects.ChatDelta(tool_calls=[call]))
            self._chunk(objects.ChatDelta(), _finish_reason(self.output))
            if self._include_usage:
                self._events.append(objects.ChatChunk(*self._head, [], _usage(self.output.usage)))

    def _chunk(self, delta: objects.ChatDelta, finish_reason: objects.FinishReason | None = None) -> None:
        self._events.append(objects.ChatChunk(*self._head, [objects.ChunkChoice(delta, finish_reason)]))


def _head(header: Header) -> tuple[str, int, str]:
    return f"chatcmpl-{header.id}", int(header.created_at), header.model


def _field(item: Item) -> Field | None:
    match item.kind:
        case "message":
            return "refusal" if item.message_kind.refusal else "content"
        case "reasoning":
            return "reasoning_content"
        case "function_call" | "mcp_call" | "mcp_approval_request" | "image_generation_call" | "compaction":
            return None
        case _:
            assert_never(item.kind)


def _tool_calls(output: Output) -> list[objects.ChatToolCall]:
    return [
        objects.ChatToolCall(call_id(item.id), objects.ChatFunction(item.call.own_name, item.call.arguments))
        for item in output.items
        if isinstance(item.call, FunctionCall)
    ]


def _annotations(output: Output) -> list[objects.ChatAnnotation]:
    """The web pages, placed in the joined content. There is no shape for a document or a file."""
    found: list[objects.ChatAnnotation] = []
    if not any(item.annotations for item in output.items):
        return found
    before = 0
    for item in (item for item in output.items if _field(item) == "content"):
        for each in item.annotations:
            if each.is_page and isinstance(page := each.about, Cited):
                span = before + each.start, before + each.end
                found.append(
                    objects.ChatAnnotation(objects.ChatPage(page.url, page.title or page.url, *span))
                )
        before += sum(map(len, item.deltas)) + len(BLANK_LINE)
    return found


def _finish_reason(output: Output) -> objects.FinishReason:
    """Why the answer ended. `length` stands for a cancel too, since it alone says that text is cut short."""
    assert output.end
    if output.end.cut_off == "content_filter":
        return "content_filter"
    if output.end.status != "completed":
        return "length"
    return "tool_calls" if output.items and output.items[-1].kind == "function_call" else "stop"


def _usage(usage: Usage) -> objects.ChatUsage:
    return objects.ChatUsage(
        usage.input_tokens,
        usage.output_tokens,
        usage.input_tokens + usage.output_tokens,
        objects.PromptTokens(usage.cached_tokens),
        objects.CompletionTokens(usage.reasoning_tokens),
    )
