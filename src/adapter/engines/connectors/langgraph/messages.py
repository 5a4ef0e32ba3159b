"""LangChain's messages, in the forms that a graph may write them and that each model integration gives."""

from dataclasses import dataclass
from typing import Any

from adapter.engines.connectors.langgraph.blocks import (
    FILE_BLOCKS,
    InlineFile,
    citations,
    file_text,
    inline_file,
    named,
)
from adapter.engines.toolkit.loose_json import as_object, objects, string
from adapter.model.events import (
    Citation,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Usage,
    arguments_text,
    as_text,
)
from adapter.model.events import token_count as count

REMOVE_ALL = "__remove_all__"
_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}
_REASON_KEYS = ("finish_reason", "stop_reason", "stopReason", "finishReason", "done_reason")


@dataclass(slots=True)
class GraphMessage:
    id: str
    """Empty until the graph's reducer has given it one."""
    role: str
    fields: dict[str, Any]

    @property
    def spoken(self) -> list[Text | Reasoning]:
        return spoken(self.fields.get("content"), self.fields.get("additional_kwargs"))

    @property
    def text(self) -> str:
        if self.role == "tool":
            return _tool_output(self.fields.get("content"))
        return "".join(event.delta for event in self.spoken if type(event) is Text)

    @property
    def files(self) -> list[InlineFile]:
        blocks = objects(self.fields.get("content")) if self.role == "assistant" else []
        return list(filter(None, map(inline_file, blocks)))

    def citations(self, name: str) -> list[Citation]:
        """The message's citations. `name` is the message's in the answer."""
        content = self.fields.get("content")
        found: list[Citation] = []
        offset = 0
        for block in content if self.role == "assistant" and isinstance(content, list) else ():
            if type(event := _block(block)) is Text:
                found += citations(as_object(block), offset, name)
                offset += len(event.delta)
        return found

    @property
    def calls(self) -> list[ToolCall]:
        calls = [each for each in objects(self.fields.get("tool_calls")) if each.get("id")]
        return [ToolCall(c["id"], c["name"], arguments_text(c.get("args"))) for c in calls if c.get("name")]

    @property
    def result(self) -> ToolResult:
        call_id = self.fields.get("tool_call_id") or ""
        if self.fields.get("status") == "error":
            return ToolResult(call_id, error=self.text)
        return ToolResult(call_id, self.text)

    @property
    def metadata(self) -> dict[str, Any]:
        return as_object(self.fields.get("response_metadata"))

    @property
    def is_plumbing(self) -> bool:
        """What a supervisor's library writes in a worker's name, to hand the conversation back."""
        return bool(self.metadata.get("__is_handoff_back"))

    @property
    def made_by_hand(self) -> bool:
        """A dict or a (role, text) pair, which the server may have turned into a message with a random id."""
        by_model = self.fields.get("tool_calls") or self.metadata or self.id.startswith(("lc_", "msg_"))
        return "role" in self.fields or not by_model


def messages_in(value: Any) -> list[GraphMessage]:
    """The messages in any form that `add_messages` takes."""
    if isinstance(value, dict):
        value = value.get("__overwrite__", [value])
    if not isinstance(value, list):
        return []
    items = [value] if _is_pair(value) else value
    found = []
    for fields in objects(
        [{"role": each[0], "content": each[1]} if _is_pair(each) else each for each in items]
    ):
        if isinstance(role := fields.get("role") or fields.get("type"), str) and "content" in fields:
            found.append(GraphMessage(as_text(fields.get("id") or ""), _ROLES.get(role, role), fields))
    return found


def only_appends(stored: list[GraphMessage]) -> bool:
    """Whether a thread's reducer is a plain `+`, which leaves the dicts that it is sent as they are."""
    return any("role" in message.fields and "type" not in message.fields for message in stored)


def spoken(content: Any, extras: Any) -> list[Text | Reasoning]:
    """A message's text and reasoning. Each integration has its own place for that, and for a refusal."""
    if not extras and type(content) is str:
        return [Text(content)] if content else []
    extras = as_object(extras)
    events = [
        Reasoning(string(extras.get("reasoning_content"))),
        *map(_block, content if isinstance(content, list) else [content]),
    ]
    if not any(type(event) is Text and event.delta for event in events):
        events.append(Text(string(extras.get("refusal"))))
    return [event for event in events if event.delta]


def finish_reason(metadata: dict[str, Any]) -> Any:
    places = (metadata, as_object(metadata.get("messageStop")))
    reasons = (place.get(key) for place in places for key in _REASON_KEYS)
    return next(filter(None, reasons), None) or as_object(metadata.get("incomplete_details")).get("reason")


def usage(counts: dict[str, Any]) -> Usage:
    """Counts tokens. OpenAI's service tiers put their own name before a detail's."""

    def detail(side: str, name: str) -> int:
        details = as_object(counts.get(f"{side}_token_details"))
        return sum(count(tokens) for key, tokens in details.items() if key.endswith(name))

    totals = count(counts.get("input_tokens")), count(counts.get("output_tokens"))
    return Usage(*totals, detail("input", "cache_read"), detail("output", "reasoning"))


def _block(block: Any) -> Text | Reasoning:
    if not isinstance(block, dict):
        return Text(string(block))
    match kind := block.get("type"):
        case "text" | "refusal":
            return Text(string(block.get(kind)))
        case "non_standard" if as_object(block.get("value")).get("type") == "refusal":
            return _block(block["value"])
        case "reasoning" | "thinking":
            summary = "".join(string(part.get("text")) for part in objects(block.get("summary")))
            return Reasoning(string(block.get("reasoning") or block.get("thinking") or summary))
        case "reasoning_content":
            return Reasoning(string(as_object(block.get(kind) or block.get("reasoningText")).get("text")))
    return Text(file_text(block) if kind in FILE_BLOCKS else "")


def _tool_output(content: Any) -> str:
    if not isinstance(content, list):
        return as_text(content)
    blocks = objects(content)
    if len(blocks) < len(content) or not all("text" in b or b.get("type") in FILE_BLOCKS for b in blocks):
        return as_text(content)
    return "\n".join(named(b) if b.get("type") in FILE_BLOCKS else as_text(b["text"]) for b in blocks)


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], str)
