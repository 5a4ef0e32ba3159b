"""The few plain events into which a connector turns its engine's stream."""

from typing import Any

import msgspec


class _Event(msgspec.Struct, frozen=True, tag=str.lower, omit_defaults=True):
    """Journals are stored as JSON, so class and field names are part of the store's format."""


class Session(_Event, frozen=True):
    """Names the engine's session. A connector that never sends one gets the whole history each turn."""

    id: str


class Memo(_Event, frozen=True):
    """One small JSON value that the thread's next turn gets back. A fork or a delete forgets it."""

    value: Any


class Text(_Event, frozen=True):
    delta: str


class Reasoning(_Event, frozen=True):
    delta: str


class Break(_Event, frozen=True):
    """Puts a blank line between the text before it and the text after it, if there are both."""


class ToolCall(_Event, frozen=True):
    """A tool that the engine runs itself. `arguments` is JSON text; see `arguments_text`."""

    id: str
    name: str
    arguments: str = "{}"


class ToolResult(_Event, frozen=True):
    id: str
    output: str = ""
    error: str | None = None


class Pause(_Event, frozen=True):
    """The engine waits for a person. `Done` follows, and the next turn carries an `Answer`."""

    id: str
    name: str
    arguments: str = "{}"
    question: str = ""
    """Shown as the last message. If empty, the turn's own closing text or a default stands for it."""
    call_id: str | None = None
    """The `ToolCall` that waits, so that its result can be shown in the next turn."""
    token: Any = None
    """Any JSON that the connector needs in order to resume, such as a task id."""


class Usage(_Event, frozen=True):
    """Tokens as the engine reported them. Several add up."""

    input_tokens: int = 0
    output_tokens: int = 0


class Failure(_Event, frozen=True):
    """The engine itself said that the run failed, so there is nothing left to stop."""

    message: str


class Done(_Event, frozen=True):
    """The run ended well. Events that stop without `Done` or `Failure` are a failed turn."""


Event = Session | Memo | Text | Reasoning | Break | ToolCall | ToolResult | Pause | Usage | Failure | Done


def as_text(value: Any) -> str:
    """A string as it is, and any other JSON value as its JSON text."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def arguments_text(arguments: Any) -> str:
    """A tool's arguments as the text of a JSON object, since clients crash on anything else."""
    if arguments is None or arguments == "":
        return "{}"
    if isinstance(arguments, str):
        try:
            parsed = msgspec.json.decode(arguments)
        except msgspec.DecodeError:
            return as_text({"input": arguments})
        return arguments if isinstance(parsed, dict) else as_text({"input": parsed})
    return as_text(arguments if isinstance(arguments, dict) else {"input": arguments})
