"""Reads one run's `messages` and `updates` events.

Every model call streams its tokens, a router's too. So only the nodes that write the answer are
streamed. The text of any other node counts once an update shows that the graph kept it as a message.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from adapter.engines.errors import EngineError
from adapter.engines.langgraph.interrupts import pauses
from adapter.engines.link import decode
from adapter.model.events import (
    Break,
    Event,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Usage,
    arguments_text,
    as_text,
)


class _Streamed(msgspec.Struct, gc=False):
    type: str = ""
    id: str | None = None
    content: Any = ""
    additional_kwargs: dict[str, Any] | None = None
    usage_metadata: dict[str, Any] | None = None
    chunk_position: str | None = None


class _Origin(msgspec.Struct, gc=False):
    langgraph_node: str = ""


_PAIR = msgspec.json.Decoder(tuple[_Streamed, _Origin])
_UPDATES = msgspec.json.Decoder(dict[str, Any])
_USER = ("human", "user")


class RunReader:
    def __init__(self, streaming: frozenset[str], allowed: frozenset[str] | None, resumed: bool) -> None:
        self._resumed = resumed
        self._streaming = streaming
        self._allowed = allowed
        self._live: dict[str | None, bool] = {}
        """For each message made in this run, whether its tokens go out at once."""
        self._kept: set[str] = set()
        self._open: tuple[str | None, str] | None = None
        """The id and node of the message that is going out. Parallel nodes must not write into it."""
        self._queued: list[Event] = []
        self._said: defaultdict[str, list[str]] = defaultdict(list)
        self._waiting: dict[str, ToolCall] = {}
        self._interrupts: dict[str, dict[str, Any]] | None = None
        self._between_steps = False

    def message(self, data: bytes) -> list[Event]:
        message, origin = decode(data, _PAIR)
        node = origin.langgraph_node
        self._between_steps = False
        events: list[Event] = []
        if (live := self._live.get(message.id)) is None:
            live = message.type == "AIMessageChunk" and node in self._streaming and self._open is None
            self._live[message.id] = live
            if live:
                self._open = (message.id, node)
                events.append(Break())
        if live:
            for event in _spoken(message.content, message.additional_kwargs):
                events.append(event)
                if type(event) is Text:
                    self._said[node].append(event.delta)
            if message.chunk_position == "last":
                events += self._close()
        if usage := message.usage_metadata:
            events.append(Usage(usage.get("input_tokens") or 0, usage.get("output_tokens") or 0))
        return events

    def update(self, data: bytes) -> list[Event]:
        self._between_steps = True
        outputs = decode(data, _UPDATES)
        if outputs.get("__metadata__", {}).get("cached") and self._resumed:
            return []  # the work of a node that ended before the pause
        for node, output in outputs.items():
            if node == "__interrupt__":
                self._interrupts = (self._interrupts or {}) | {each["id"]: each for each in output}
                continue
            said = "".join(self._said.pop(node, ()))
            for messages in _writes(output):
                for message in self._new(messages):
                    self._queued += self._events(message, node, said)
            if self._open and self._open[1] == node:
                self._open = None
        return [] if self._open else self._close()

    def end(self) -> list[Event]:
        if not self._between_steps:
            raise EngineError("the stream ended before a step of the graph did")
        if self._interrupts is None:
            return self._close()
        return [*self._close(), *pauses(list(self._interrupts.values()), list(self._waiting.values()))]

    def _close(self) -> list[Event]:
        events, self._queued, self._open = self._queued, [], None
        return events

    def _new(self, messages: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        """A subgraph, or a node that returns its whole state, repeats the messages of earlier turns."""
        last_prompt = max((n for n, each in enumerate(messages) if _role(each) in _USER), default=-1)
        for number, message in enumerate(messages):
            message_id = message.get("id")
            # The `messages` stream announces every new message except those made by hand.
            unannounced = _made_by_hand(message) and (
                last_prompt < 0 or (number > last_prompt and "role" in message)
            )
            if message_id not in self._kept and (unannounced or message_id in self._live):
                if message_id:
                    self._kept.add(message_id)
                yield message

    def _events(self, message: dict[str, Any], node: str, said: str) -> Iterator[Event]:
        if _role(message) == "tool":
            self._waiting.pop(message["tool_call_id"], None)
            output = _tool_output(message.get("content"))
            failed = message.get("status") == "error"
            yield ToolResult(message["tool_call_id"], "" if failed else output, output if failed else None)
        elif _role(message) in ("ai", "assistant", "AIMessageChunk"):
            if not self._live.get(message.get("id")) and (self._allowed is None or node in self._allowed):
                spoken = _spoken(message.get("content"), message.get("additional_kwargs"))
                text = "".join(event.delta for event in spoken if isinstance(event, Text))
                if not said or text.strip() != said.strip():  # else a copy of what the node streamed
                    yield from (Break(), *spoken)
            for call in message.get("tool_calls") or ():
                if call.get("id") and call.get("name"):
                    event = ToolCall(call["id"], call["name"], arguments_text(call.get("args")))
                    self._waiting[event.id] = event
                    yield event


def _writes(output: Any) -> Iterator[list[dict[str, Any]]]:
    """Each list of messages in a node's output, from any form that `add_messages` takes."""
    for write in output if isinstance(output, list) else [output]:
        value = write.get("messages") if isinstance(write, dict) else None
        if isinstance(value, dict):
            value = value.get("__overwrite__", [value])
        if isinstance(value, list):
            pairs = [value] if len(value) == 2 and isinstance(value[0], str) else value
            items = ({"role": item[0], "content": item[1]} if type(item) is list else item for item in pairs)
            yield [item for item in items if isinstance(item, dict)]


def _made_by_hand(message: dict[str, Any]) -> bool:
    """A dict or a (role, text) pair, which the server may have turned into a message with a random id."""
    made_by_model = message.get("tool_calls") or message.get("response_metadata")
    return "role" in message or not (made_by_model or (message.get("id") or "").startswith(("lc_", "msg_")))


def _role(message: dict[str, Any]) -> Any:
    return message.get("role") or message.get("type")


def _spoken(content: Any, extras: dict[str, Any] | None) -> list[Text | Reasoning]:
    """Each model integration has its own place for reasoning."""
    events: list[Text | Reasoning] = []
    if extras and isinstance(thought := extras.get("reasoning_content"), str):
        events.append(Reasoning(thought))
    if isinstance(content, str):
        return [*events, Text(content)] if content else events
    for block in content or ():
        if isinstance(block, str):
            events.append(Text(block))
        elif block.get("type") == "text":
            events.append(Text(block.get("text") or ""))
        elif block.get("type") in ("reasoning", "thinking"):
            summary = "".join(part.get("text", "") for part in block.get("summary") or ())
            events.append(Reasoning(block.get("reasoning") or block.get("thinking") or summary))
    return [event for event in events if event.delta]


def _tool_output(content: Any) -> str:
    if isinstance(content, list) and all(isinstance(block, dict) and "text" in block for block in content):
        return "\n".join(as_text(block["text"]) for block in content)
    return as_text(content)
