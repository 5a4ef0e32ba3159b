"""What a run has said and done, as a message of the history."""

from adapter.model.events import Event, Text, ToolCall, ToolResult, WholeText
from adapter.model.turn import Message, Step


class Said:
    def __init__(self) -> None:
        self._steps: list[list[str] | ToolCall | ToolResult] = []
        self._texts: dict[str | None, list[str]] = {}

    def add(self, event: Event) -> None:
        match event:
            case ToolCall() | ToolResult():
                self._steps.append(event)
            case Text():
                self._text(event.message).append(event.delta)
            case WholeText(text=str(text)):
                self._text(event.message)[:] = [text]

    def as_history(self, message_id: str) -> tuple[Message, ...]:
        steps: list[Step] = [
            Text("".join(each)) if isinstance(each, list) else each for each in self._steps if each != [""]
        ]
        text = "\n\n".join(step.delta for step in steps if isinstance(step, Text))
        return (Message(message_id, "assistant", text, steps=tuple(steps)),) if steps else ()

    def _text(self, name: str | None) -> list[str]:
        if name not in self._texts:
            self._steps.append(self._texts.setdefault(name, []))
        return self._texts[name]
