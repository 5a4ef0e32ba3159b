"""Tools, reasoning and usage, which A2A lacks, as Google's ADK marks them in metadata."""

from collections.abc import Iterator
from typing import Any

import msgspec

from adapter.engines.a2a.dialects import Dialect, Json
from adapter.engines.a2a.shapes import Part
from adapter.engines.adk.pauses import pause as pause_of
from adapter.engines.adk.pauses import response_part
from adapter.model.events import Pause, ToolCall, ToolResult, Usage, arguments_text, as_text
from adapter.model.turn import Answer


def is_thought(part: Part) -> bool:
    return bool(part.metadata and part.metadata.get("adk_thought"))


def is_step(part: Part) -> bool:
    """Whether the part tells of the agent's inner work, and so is no part of the answer."""
    return bool(part.metadata and part.metadata.get("adk_type"))


def tool_events(part: Part, about: Json, dialect: Dialect) -> Iterator[ToolCall | ToolResult]:
    """`about` is the metadata of the update that holds the part."""
    step = _object(dialect.incoming(part.data))
    name, kind = step.get("name"), _object(part.metadata).get("adk_type")
    if not isinstance(name, str) or _waits(part):
        return
    call_id = as_text(step.get("id") or name)
    # A call that waits for a confirmation first gets a false result that asks for one.
    unconfirmed = _object(_object(about.get("adk_actions")).get("requestedToolConfirmations"))
    if kind == "function_call":
        yield ToolCall(call_id, name, arguments_text(step.get("args")))
    elif kind == "function_response" and call_id not in unconfirmed:
        yield ToolResult(call_id, as_text(step.get("response", "")))


def usage(about: Json) -> Usage | None:
    if not (counts := _object(about.get("adk_usage_metadata"))):
        return None
    output = int(counts.get("candidatesTokenCount") or 0) + int(counts.get("thoughtsTokenCount") or 0)
    return Usage(int(counts.get("promptTokenCount") or 0), output)


def pauses(parts: list[Part], question: str, token: Json, dialect: Dialect) -> Iterator[Pause]:
    """One for each call that waits for its result."""
    for part in filter(_waits, parts):
        pause = pause_of(_object(dialect.incoming(part.data)))
        yield msgspec.structs.replace(
            pause, question=question or pause.question, token={**token, **pause.token, "adk": True}
        )


def answers_function(answer: Answer) -> bool:
    return "adk" in answer.pause.token


def function_response(answer: Answer, dialect: Dialect) -> Json:
    """The part that answers one of `pauses`."""
    part = dialect.data(response_part(answer)["functionResponse"])
    return {**part, "metadata": {"adk_type": "function_response"}}


def _waits(part: Part) -> bool:
    return bool(part.metadata and part.metadata.get("adk_is_long_running"))


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
