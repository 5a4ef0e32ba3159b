"""What a caller offers the agent's model besides words: its own tools, and a format for the answer."""

from collections.abc import Iterator
from typing import Any

import msgspec

ToolChoice = str | dict[str, str]
"""`auto`, `none`, `required`, or `{"type": "function", "name": NAME}`."""


class Tool(msgspec.Struct, frozen=True):
    """A function that the caller runs."""

    name: str
    """As the engine knows it: with its namespace before it, if it has one."""
    description: str
    parameters: dict[str, Any]
    strict: bool | None = None
    namespace: str = ""


class Format(msgspec.Struct, frozen=True, omit_defaults=True):
    """A request for JSON. It encodes as OpenAI's `text.format`."""

    type: str
    """`json_schema` or `json_object`."""
    name: str | None = None
    schema: dict[str, Any] | None = None
    strict: bool | None = None
    description: str | None = None


def strings_in(value: Any) -> Iterator[str]:
    """Every name and text in a tool, a format or a schema: all of them reach the model."""
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.astuple(value)
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for inner in value.items() if isinstance(value, dict) else value:
            yield from strings_in(inner)
