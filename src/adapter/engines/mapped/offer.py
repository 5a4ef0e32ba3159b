"""A caller's tools and format, as a mapping's templates see them."""

from typing import Any

import msgspec

from adapter.model.events import FunctionCall
from adapter.model.offer import Format
from adapter.model.turn import NOT_RUN, Turn

VARIABLES = ("tools", "tool_choice", "tool_results", "abandoned_calls", "format")
FORMAT_MEMBERS = Format.__struct_fields__


def values(turn: Turn) -> dict[str, Any]:
    return {
        "tools": [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in turn.tools
        ],
        "tool_choice": turn.tool_choice,
        "tool_results": [_closed(result.call, result.output) for result in turn.results],
        "abandoned_calls": [_closed(call, NOT_RUN) for call in turn.abandoned],
        "format": msgspec.to_builtins(turn.format),
    }


def _closed(call: FunctionCall, output: str) -> dict[str, str]:
    return {"id": call.id, "name": call.name, "arguments": call.arguments, "output": output}
