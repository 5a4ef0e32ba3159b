"""Tools, reasoning and usage, which A2A lacks, as Google's ADK marks them in metadata."""

from collections.abc import Iterator
from typing import Any

from adapter.engines.a2a.dialects import Dialect, Json
from adapter.engines.a2a.shapes import Part
from adapter.model.events import Pause, ToolCall, ToolResult, Usage, arguments_text, as_text
from adapter.model.turn import Answer

CONFIRMATION = "adk_request_confirmation"


def is_thought(part: Part) -> bool:
    return bool(part.metadata and part.metadata.get("adk_thought"))


def is_step(part: Part) -> bool:
    """Whether the part tells of the agent's inner work, and so is no part of the answer."""
    return bool(part.metadata and part.metadata.get("adk_type"))


def tool_events(part: Part, about: Json, dialect: Dialect) -> Iterator[ToolCall | ToolResult]:
    """`about` is the metadata of the update that holds the part."""
    step = _object(dialect.incoming(part.data))
    name, kind = step.get("name"), _object(part.metadata).get("adk_type")
    if not isinstance(name, str) or name == CONFIRMATION:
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
    for part in parts:
        if not _object(part.metadata).get("adk_is_long_running"):
            continue
        waiting = call = _object(dialect.incoming(part.data))
        if waiting.get("name") == CONFIRMATION:
            call = _object(_object(waiting.get("args")).get("originalFunctionCall"))
        yield Pause(
            as_text(waiting.get("id")),
            as_text(call.get("name")),
            arguments_text(call.get("args")),
            question,
            call_id=call.get("id"),
            token={**token, "function": waiting.get("name")},
        )


def answers_function(answer: Answer) -> bool:
    return "function" in answer.pause.token


def takes_text(answer: Answer) -> bool:
    """The model is never shown what is sent with a confirmation."""
    return bool(answer.pause.token["function"] != CONFIRMATION)


def function_response(answer: Answer, dialect: Dialect) -> Json:
    """The part that answers one of `pauses`."""
    name = answer.pause.token["function"]
    response: Json
    if name == CONFIRMATION:
        response = {"confirmed": answer.approve is True}
    elif answer.approve is None:
        response = {"result": answer.text}
    else:
        response = {"approved": answer.approve, "reason": answer.text}
    part = dialect.data({"id": answer.pause.id, "name": name, "response": response})
    return {**part, "metadata": {"adk_type": "function_response"}}


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
