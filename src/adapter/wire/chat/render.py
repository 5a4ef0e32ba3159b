"""A journal as a chat completion. Tools that the engine ran are left out: clients would run them again."""

from typing import assert_never

from msgspec import UNSET

from adapter.model.events import Usage
from adapter.model.journal import End, Header
from adapter.model.pieces import text_of
from adapter.wire.chat import objects
from adapter.wire.errors import stream_error
from adapter.wire.frames import Renderer
from adapter.wire.output import BLANK_LINE, Item, Output, Prose
from adapter.wire.shapes import ErrorReply


def completion_object(output: Output) -> objects.ChatCompletion:
    def joined(kind: Prose) -> str:
        parts: list[str] = []
        for item in output.items:
            if item.kind == kind:
                parts += (BLANK_LINE, *item.deltas)
        text: str = text_of(parts[1:])
        return text

    assert output.end
    answer = objects.ChatAnswer(joined("message"), joined("reasoning") or UNSET)
    choice = objects.ChatChoice(answer, _finish_reason(output.end))
    return objects.ChatCompletion(*_head(output.header), [choice], _usage(output.usage))


class ChatStream(Renderer):
    """Renders chunks. Items of one kind share a field, with a blank line between them."""

    def __init__(self, header: Header, *, include_usage: bool) -> None:
        super().__init__(header)
        self._head = _head(header)
        self._include_usage = include_usage
        self._begun: set[Prose] = set()
        self._chunk(objects.ChatDelta("assistant", ""))

    def added(self, item: Item) -> None:
        match item.kind:
            case "message" | "reasoning":
                if item.kind in self._begun:
                    self.delta(item.kind, item, BLANK_LINE)
                self._begun.add(item.kind)
            case "mcp_call" | "mcp_approval_request":
                pass
            case _:
                assert_never(item.kind)

    def delta(self, kind: Prose, item: Item, text: str) -> None:
        match kind:
            case "message":
                self._chunk(objects.ChatDelta(content=text))
            case "reasoning":
                self._chunk(objects.ChatDelta(reasoning_content=text))
            case _:
                assert_never(kind)

    def ended(self, end: End) -> None:
        if end.status == "failed":
            self._emit(ErrorReply(stream_error(end)))
        else:
            self._chunk(objects.ChatDelta(), _finish_reason(end))
            if self._include_usage:
                self._emit(objects.ChatChunk(*self._head, [], _usage(self._output.usage)))
        self._done()

    def _chunk(self, delta: objects.ChatDelta, finish_reason: objects.FinishReason | None = None) -> None:
        chunk = objects.ChatChunk(*self._head, [objects.ChunkChoice(delta, finish_reason)])
        self._frame(b"data: ", chunk, delta.content or delta.reasoning_content or "")

    def _emit(self, data: objects.ChatChunk | ErrorReply) -> None:
        self._frame(b"data: ", data)


def _head(header: Header) -> tuple[str, int, str]:
    return f"chatcmpl-{header.id}", int(header.created_at), header.model


def _finish_reason(end: End) -> objects.FinishReason:
    """`length` stands for a cancel too, as the one reason which says that the text is cut short."""
    if end.cut_off == "content_filter":
        return "content_filter"
    return "stop" if end.status == "completed" else "length"


def _usage(usage: Usage) -> objects.ChatUsage:
    return objects.ChatUsage(
        usage.input_tokens,
        usage.output_tokens,
        usage.input_tokens + usage.output_tokens,
        objects.PromptTokens(usage.cached_tokens),
        objects.CompletionTokens(usage.reasoning_tokens),
    )
