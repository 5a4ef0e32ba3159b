"""A journal as a chat completion. Tools that the engine ran are left out: clients would run them again."""

from typing import Any

from msgspec.json import encode

from adapter.model.events import Usage
from adapter.model.journal import End, Entry, Header
from adapter.wire.errors import stream_error
from adapter.wire.output import BLANK_LINE, Item, Listener, Output
from adapter.wire.stream import DONE, take

_FIELDS = {"message": "content", "reasoning": "reasoning_content"}


def completion_object(output: Output) -> dict[str, Any]:
    assert output.end
    message = {"role": "assistant", "content": "", "refusal": None}
    for kind, name in _FIELDS.items():
        if texts := [item.text for item in output.items if item.kind == kind]:
            message[name] = BLANK_LINE.join(texts)
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish_reason(output.end)}
    return {**_head(output.header, "chat.completion"), "choices": [choice], "usage": _usage(output.usage)}


class ChatStream(Listener):
    def __init__(self, header: Header, *, include_usage: bool) -> None:
        self._output = Output(header, self)
        self._head = _head(header, "chat.completion.chunk")
        self._include_usage = include_usage
        self._frames: list[bytes] = []
        self._begun: set[str] = set()
        self._chunk({"role": "assistant", "content": ""})

    def render(self, entries: list[Entry]) -> bytes:
        self._output.feed(entries)
        return take(self._frames)

    def added(self, item: Item) -> None:
        if item.kind in _FIELDS and item.kind in self._begun:
            self.delta(item, BLANK_LINE)
        self._begun.add(item.kind)

    def delta(self, item: Item, text: str) -> None:
        self._chunk({_FIELDS[item.kind]: text})

    def ended(self, end: End) -> None:
        if end.status == "failed":
            self._emit({"error": stream_error(end)})
        else:
            self._chunk({}, _finish_reason(end))
            if self._include_usage:
                self._emit({**self._head, "choices": (), "usage": _usage(self._output.usage)})
        self._frames.append(DONE)

    def _chunk(self, delta: dict[str, str], finish_reason: str | None = None) -> None:
        self._emit({**self._head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

    def _emit(self, data: dict[str, Any]) -> None:
        self._frames.append(b"data: %s\n\n" % encode(data))


def _head(header: Header, kind: str) -> dict[str, Any]:
    created = int(header.created_at)
    return {"id": f"chatcmpl-{header.id}", "object": kind, "created": created, "model": header.model}


def _finish_reason(end: End) -> str:
    """There is no reason for a cancel, and `length` is the one that says the text is cut short."""
    return "stop" if end.status == "completed" else "length"


def _usage(usage: Usage) -> dict[str, int]:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }
