"""What Pydantic AI says of its answer in words of its own, since the protocol has none for it."""

from collections.abc import Iterator

import msgspec

from adapter.engines.toolkit.loose_json import json_in
from adapter.model.events import as_text

REJECTED = "pydantic_ai_model_response_rejected"
"""The custom event that follows a reply which a validator, a guard or a fallback has thrown away."""
OUTPUT_TAKEN = "Final result processed."
"""The result of the tool call whose arguments are the agent's structured output."""
OWN_ACTIVITIES = ("pydantic_ai_", "mcp-apps")
"""How the types begin of activities that hold messages, settings or widgets, and tell of no progress."""


def output_text(arguments: str) -> str:
    """An output that is no object, such as a list, is wrapped in one."""
    match msgspec.json.decode(arguments):
        case {"response": value, **others} if not others:
            return as_text(value)
    return arguments


def files_in(result: str) -> Iterator[tuple[str, str]]:
    """The media type and base64 of each `BinaryContent` that a tool returned, alone or in a list."""
    if '"binary"' not in result:
        return
    value = json_in(result)
    for each in value if isinstance(value, list) else [value]:
        match each:
            case {"kind": "binary", "media_type": str(media_type), "data": str(data)}:
                yield media_type, data
