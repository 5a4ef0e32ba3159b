"""What a `MESSAGES_SNAPSHOT` says of the answer."""

from collections.abc import Container
from typing import Any

from adapter.model.events import as_text

_RECEIPT = "Returning structured response:"
"""How LangChain answers the call that gives a structured result. The result itself is in the state."""


class Snapshot:
    def __init__(self, messages: list[Any]) -> None:
        self.messages = [message for message in messages if isinstance(message, dict)]

    def texts(self) -> dict[str, str]:
        """The agent's own messages by id. One that only calls tools may be stored without its words."""
        own = (
            each
            for each in self.messages
            if each.get("role") == "assistant" and not each.get("subagentRunId")
        )
        return {
            str(each.get("id")): text for each in own if (text := _text(each)) or not each.get("toolCalls")
        }

    def last_id(self) -> str | None:
        """The id of its last message, if that is the assistant's."""
        spoken = (
            each for each in reversed(self.messages) if each.get("role") not in ("reasoning", "activity")
        )
        last = next(spoken, {})
        return str(last.get("id")) if last.get("role") == "assistant" else None

    def results(self) -> dict[str, Any]:
        """The tools' results, by the ids of their calls. Some servers send them in no other way."""
        tools = (each for each in self.messages if each.get("role") == "tool")
        return {str(each.get("toolCallId")): each.get("content") for each in tools}

    def last_calls(self) -> dict[str, tuple[str, str]]:
        """The name and arguments of each call that it ends with, and has no result for."""
        spoken = (each for each in reversed(self.messages) if each.get("role") in ("user", "assistant"))
        last, answered = next(spoken, {}), self.results()
        calls = {}
        for call in last["toolCalls"] if isinstance(last.get("toolCalls"), list) else ():
            match call:
                case {"id": str(call_id), "function": {"name": str(name), **rest}} if call_id not in answered:
                    calls[call_id] = name, as_text(rest.get("arguments") or "")
        return calls

    def tools_answer(self, calls: Container[str], state: Any) -> str:
        """A run that ends at the result of one of its calls has made that its answer."""
        match self.messages:
            case [*_, {"role": "tool", "toolCallId": str(call_id)} as last] if call_id in calls:
                structured = state.get("structured_response") if isinstance(state, dict) else None
                return as_text(structured) if structured and _text(last).startswith(_RECEIPT) else _text(last)
        return ""


def _text(message: dict[str, Any]) -> str:
    content = message.get("content")
    texts = (
        [part.get("text") for part in content if isinstance(part, dict)]
        if isinstance(content, list)
        else [content]
    )
    return "".join(text for text in texts if isinstance(text, str))
