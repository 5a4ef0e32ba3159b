"""A journal as the Responses API's server-sent events."""

from typing import Any

from msgspec.json import encode

from adapter.model.journal import End, Entry, Header
from adapter.wire.errors import stream_error
from adapter.wire.output import Item, Listener, Output
from adapter.wire.response import NO_ECHO, Echoed, item_object, response_object, summary_part, text_part

DONE = b"data: [DONE]\n\n"
HEARTBEAT = b": keep-alive\n\n"
_TERMINAL = {
    "completed": "response.completed",
    "cancelled": "response.incomplete",
    "failed": "response.failed",
}
# JSON allows these raw, but a client that splits lines as Unicode does would cut the event there.
_LINE_SEPARATORS = [(chr(code).encode(), b"\\u%04x" % code) for code in (0x85, 0x2028, 0x2029)]
_DELTA = {"message": "response.output_text.delta", "reasoning": "response.reasoning_summary_text.delta"}


class ResponseStream(Listener):
    """Numbers depend on the journal alone, so a replay gives what the first reader got."""

    def __init__(self, header: Header, echoed: Echoed = NO_ECHO, starting_after: int = -1) -> None:
        self._output = Output(header, self)
        self._echoed = echoed
        self._starting_after = starting_after
        self._number = 0
        self._frames: list[bytes] = []
        self._delta_frame = b""
        self._lost_events = False
        response = response_object(self._output, echoed)
        self._emit("response.created", {"response": response})
        self._emit("response.in_progress", {"response": response})

    def render(self, entries: list[Entry]) -> bytes:
        """The frames for the journal's next entries."""
        self._output.feed(entries)
        return take(self._frames)

    def added(self, item: Item) -> None:
        self._emit(
            "response.output_item.added", {"output_index": item.index, "item": item_object(item, empty=True)}
        )
        place = _place(item)
        if item.kind == "message":
            self._emit("response.content_part.added", {**place, "part": text_part("")})
            self._prepare_deltas(item, {**place, "logprobs": ()})
        elif item.kind == "reasoning":
            self._emit("response.reasoning_summary_part.added", {**place, "part": summary_part("")})
            self._prepare_deltas(item, place)
        elif item.kind == "mcp_call" and item.call:
            self._emit("response.mcp_call.in_progress", place)
            self._emit("response.mcp_call_arguments.delta", {**place, "delta": item.call.arguments})
            self._emit("response.mcp_call_arguments.done", {**place, "arguments": item.call.arguments})

    def delta(self, item: Item, text: str) -> None:
        if self._number > self._starting_after:
            self._frames.append(self._delta_frame % (encode(text), self._number))
        self._number += 1

    def ending(self, end: End) -> None:
        # After a crash the client may have seen events that the journal lost. No `done` could match them.
        self._lost_events = end.cut and self._starting_after >= self._number

    def done(self, item: Item) -> None:
        if self._lost_events:
            return
        place, text = _place(item), item.text
        if item.kind == "message":
            self._emit("response.output_text.done", {**place, "text": text, "logprobs": ()})
            self._emit("response.content_part.done", {**place, "part": text_part(text)})
        elif item.kind == "reasoning":
            self._emit("response.reasoning_summary_text.done", {**place, "text": text})
            self._emit("response.reasoning_summary_part.done", {**place, "part": summary_part(text)})
        elif item.result:
            self._emit(f"response.mcp_call.{item.status}", place)
        self._emit("response.output_item.done", {"output_index": item.index, "item": item_object(item)})

    def ended(self, end: End) -> None:
        if self._lost_events:
            self._number = self._starting_after + 1
        if end.status == "failed":
            # Flat for the schema, and nested because SDKs raise only for that.
            error = stream_error(end)
            self._emit("error", {"code": end.code, "message": end.message, "param": None, "error": error})
        self._emit(_TERMINAL[end.status], {"response": response_object(self._output, self._echoed)})
        self._frames.append(DONE)

    def _prepare_deltas(self, item: Item, fields: dict[str, Any]) -> None:
        """Deltas are nearly all of a stream, so all but their text and number is encoded once."""
        kind = _DELTA[item.kind]
        start = b"event: %s\ndata: %s" % (kind.encode(), encode({"type": kind, **fields})[:-1])
        self._delta_frame = start + b',"delta":%s,"sequence_number":%d}\n\n'

    def _emit(self, kind: str, fields: dict[str, Any]) -> None:
        if self._number > self._starting_after:
            data = encode({"type": kind, **fields, "sequence_number": self._number})
            self._frames.append(b"event: %s\ndata: %s\n\n" % (kind.encode(), data))
        self._number += 1


def take(frames: list[bytes]) -> bytes:
    """Empties `frames` into one chunk to send."""
    chunk = b"".join(frames)
    frames.clear()
    if not chunk.isascii():
        for raw, escaped in _LINE_SEPARATORS:
            chunk = chunk.replace(raw, escaped)
    return chunk


def _place(item: Item) -> dict[str, Any]:
    place = {"item_id": item.id, "output_index": item.index}
    if item.kind == "message":
        place["content_index"] = 0
    elif item.kind == "reasoning":
        place["summary_index"] = 0
    return place
