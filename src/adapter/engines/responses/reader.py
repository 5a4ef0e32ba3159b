"""Turns a Responses stream into plain events. It relies on no id, index or event that a server can skip."""

from collections.abc import Iterator
from typing import Any

import msgspec

from adapter.engines.openai_style import failure, unrun
from adapter.model import events
from adapter.model.events import Event, arguments_text, as_text

CLIENT_CALLS = frozenset(
    f"{kind}_call" for kind in ("function", "custom_tool", "computer", "local_shell", "shell", "apply_patch")
)


class _Part(msgspec.Struct, gc=False):
    text: str | None = None
    refusal: str | None = None


class SentItem(msgspec.Struct, gc=False):
    type: str | None = None
    id: str | None = None
    role: str | None = None
    status: str | None = None
    content: str | list[_Part] | None = None
    summary: list[_Part] | None = None
    call_id: str | None = None
    name: str | None = None
    server_label: str | None = None
    arguments: Any = None
    action: Any = None
    queries: Any = None
    code: Any = None
    output: Any = None
    outputs: Any = None
    results: Any = None
    error: Any = None

    @property
    def is_answer(self) -> bool:
        return self.type in ("message", None) and self.role in ("assistant", None)


class _Usage(msgspec.Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class Response(msgspec.Struct, gc=False):
    id: str | None = None
    status: str | None = None
    output: list[SentItem] | None = None
    output_text: str | None = None
    usage: _Usage | None = None
    error: Any = None
    incomplete_details: Any = None


class Sent(msgspec.Struct, gc=False):
    type: str | None = None
    delta: Any = None
    text: Any = None
    refusal: Any = None
    item: SentItem | None = None
    response: Response | None = None
    error: Any = None
    message: Any = None


class _Channel:
    """The answer or the reasoning. Text can come as deltas, by part, by item and at the end."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self._starts = {"part": 0, "item": 0}

    def begin(self, *levels: str) -> None:
        self._starts.update(dict.fromkeys(levels, len(self.pieces)))

    def rest(self, level: str, whole: str) -> str:
        """What is missing of the part or item that has just ended."""
        if shown := "".join(self.pieces[self._starts[level] :]):
            return whole[len(shown) :] if whole.startswith(shown) else ""
        return "" if whole in "".join(self.pieces) else whole


class ResponsesReader:
    def __init__(self) -> None:
        self.response_id: str | None = None
        self._answer, self._thoughts = _Channel(), _Channel()
        self._thought_ended = False
        self._call_ids: set[str] = set()
        self._waiting: dict[str, str] = {}
        self._pauses: dict[str, events.Pause] = {}

    def read(self, name: str, sent: Sent) -> Iterator[Event]:
        if sent.response and sent.response.id:
            self.response_id = sent.response.id
        match (sent.type or name).removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                yield from self._say(sent.delta)
            case "output_text.done" | "refusal.done":
                yield from self._say(self._answer.rest("part", as_text(sent.text or sent.refusal or "")))
                self._answer.begin("part")
            case "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta":
                yield from self._think(sent.delta)
            case "reasoning_summary_text.done" | "reasoning_text.done" | "reasoning.done":
                yield from self._think(self._thoughts.rest("part", as_text(sent.text or "")))
                self._thoughts.begin("part")
                self._thought_ended = True
            case "output_item.added" if sent.item and sent.item.is_answer:
                self._answer.begin("part", "item")
                yield events.Break()
            case "output_item.done" if sent.item:
                yield from self._item(sent.item)
            case "completed" | "done":
                yield from self.end(sent.response or Response(), "completed")
            case "failed" | "incomplete" | "cancelled" as status:
                yield from self.end(sent.response or Response(), status)
            case "error":
                yield failure(sent.error or sent.message or "an error event with no message")
            case "" if sent.error:
                yield failure(sent.error)

    def end(self, response: Response, status: str) -> Iterator[Event]:
        """The last events. The response has ended well only if both it and its event say so."""
        self.response_id = response.id or self.response_id
        yield from self._catch_up(response)
        if usage := response.usage:
            given, made = (
                usage.input_tokens or usage.prompt_tokens,
                usage.output_tokens or usage.completion_tokens,
            )
            yield events.Usage(given or 0, made or 0)
        if status == "completed":
            status = response.status or status
        if response.error:
            yield failure(response.error)
        elif status != "completed":
            details = f": {as_text(response.incomplete_details)}" if response.incomplete_details else ""
            yield events.Failure(f"the response is {status}{details}")
        elif self._waiting:
            yield unrun(list(self._waiting.values()))
        else:
            yield from self._pauses.values()
            yield events.Done()

    def _catch_up(self, response: Response) -> Iterator[Event]:
        """Shows whatever the final response holds and the stream left out."""
        items = response.output or [SentItem(content=response.output_text)]
        shown = "".join(self._answer.pieces)
        whole = "".join(_words(item.content) for item in items if item.is_answer)
        to_skip = len(shown) if whole.startswith(shown) else len(whole)
        thought = bool(self._thoughts.pieces)
        calls = 0
        for item in items:
            if item.is_answer:
                text = _words(item.content)
                if not to_skip:
                    yield events.Break()
                yield from self._say(text[to_skip:])
                to_skip = max(to_skip - len(text), 0)
            elif item.type == "reasoning":
                if not thought:
                    yield from self._item(item)
            elif (item.type or "").endswith("_call"):
                calls += 1
                if calls > len(self._call_ids):  # counted, since some servers make up new ids here
                    yield from self._item(item)
            else:
                yield from self._item(item)

    def _say(self, delta: Any) -> Iterator[Event]:
        if delta:
            self._answer.pieces.append(text := as_text(delta))
            if self._waiting and not text.isspace():  # the server goes on, so it ran them itself
                self._waiting.clear()
            yield events.Text(text)

    def _think(self, delta: Any) -> Iterator[Event]:
        if delta:
            gap = "\n\n" if self._thought_ended and self._thoughts.pieces else ""
            self._thought_ended = False
            self._thoughts.pieces.append(text := as_text(delta))
            yield events.Reasoning(gap + text)

    def _item(self, item: SentItem) -> Iterator[Event]:
        kind = item.type or ""
        if item.is_answer:
            yield from self._say(self._answer.rest("item", _words(item.content)))
            self._answer.begin("part", "item")
            yield events.Break()
        elif kind == "reasoning":
            yield from self._think(self._thoughts.rest("item", _words(item.summary) or _words(item.content)))
            self._thoughts.begin("part", "item")
            self._thought_ended = True
        elif kind == "mcp_approval_request" and item.id:
            name, arguments = item.name or "tool", arguments_text(item.arguments)
            self._pauses[item.id] = events.Pause(item.id, name, arguments, token=item.server_label)
        elif kind.endswith("_call_output") and item.call_id:
            self._waiting.pop(item.call_id, None)
            yield events.ToolResult(item.call_id, as_text(item.output or ""))
        elif kind.endswith("_call"):
            yield from self._call(item, kind)

    def _call(self, item: SentItem, kind: str) -> Iterator[Event]:
        call_id = item.call_id or item.id or f"call_{len(self._call_ids)}"
        name = item.name or kind.removesuffix("_call")
        self._call_ids.add(call_id)
        yield events.ToolCall(
            call_id, name, arguments_text(item.arguments or item.action or item.queries or item.code)
        )
        if kind in CLIENT_CALLS:
            self._waiting[call_id] = name
        else:
            error = item.error or ("the call failed" if item.status == "failed" else None)
            output = as_text(item.output or item.outputs or item.results or "")
            yield events.ToolResult(call_id, output, as_text(error) if error else None)


def _words(content: str | list[_Part] | None) -> str:
    if isinstance(content, list):
        return "".join(part.text or part.refusal or "" for part in content)
    return content or ""
