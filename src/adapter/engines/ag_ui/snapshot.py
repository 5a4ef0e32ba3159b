"""What a `MESSAGES_SNAPSHOT` says of the answer."""

from collections.abc import Container
from typing import Any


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
        """Of its last message, if that is the assistant's."""
        spoken = (
            each for each in reversed(self.messages) if each.get("role") not in ("reasoning", "activity")
        )
        last = next(spoken, {})
        return str(last.get("id")) if last.get("role") == "assistant" else None

    def tools_answer(self, calls: Container[str]) -> str:
        """A run that ends at the result of one of its calls has made that its answer."""
        match self.messages:
            case [*_, {"role": "tool", "toolCallId": str(call_id)} as last] if call_id in calls:
                return _text(last)
        return ""


def _text(message: dict[str, Any]) -> str:
    content = message.get("content")
    texts = (
        [part.get("text") for part in content if isinstance(part, dict)]
        if isinstance(content, list)
        else [content]
    )
    return "".join(text for text in texts if isinstance(text, str))
