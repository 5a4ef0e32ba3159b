"""Models refuse a conversation in which a tool call has no result, so a new run first gives each one."""

from collections.abc import Sequence
from typing import Any

import msgspec

from adapter.engines.connectors.langgraph.messages import GraphMessage, only_appends
from adapter.model.events import FunctionCall, ToolCall
from adapter.model.turn import NOT_RUN, FunctionResult, Turn

NO_RESULT = "The run stopped before this call returned. It may or may not have taken effect."
NOT_APPROVED = "The user did not approve, so this call was not carried out."


def repairs(messages: list[GraphMessage], turn: Turn, *, refused: bool) -> list[dict[str, Any]]:
    """The messages that make the conversation whole again, to be sent before the next prompt.

    A call of the caller's own tool gets its output. Any other was refused, or left by a run that broke off.
    """
    outputs = {call.id: result_of(call, NOT_RUN) | {"status": "error"} for call in turn.abandoned}
    outputs |= {each.call.id: result_of(each.call, each.output) for each in turn.results}
    if not messages:  # the state could not be read
        return list(outputs.values())
    found: list[dict[str, Any]] = []
    results: list[GraphMessage] = []
    is_last, can_replace = True, not only_appends(messages)
    for message in reversed(messages):
        if message.role == "tool":
            results.append(message)
            continue
        answered = {each.fields.get("tool_call_id") for each in results}
        missing = [call for call in _calls(message) if call["id"] not in answered]
        if missing and is_last:
            found += _completed(results if can_replace else [], missing, outputs, refused=refused)
        elif missing and can_replace:
            found.append(_without_calls(message, answered))
        results, is_last = [], False
    closed = {each.get("tool_call_id") for each in found}
    return found + _called_again([each for each in turn.results if each.call.id not in closed])


def asking(calls: Sequence[FunctionCall | ToolCall]) -> dict[str, Any]:
    listed = [
        {"id": call.id, "name": call.name, "args": msgspec.json.decode(call.arguments)} for call in calls
    ]
    return {"role": "assistant", "content": "", "tool_calls": listed}


def result_of(call: FunctionCall | ToolCall, output: str) -> dict[str, Any]:
    return {"role": "tool", "content": output, "tool_call_id": call.id, "name": call.name}


def _called_again(results: Sequence[FunctionResult]) -> list[dict[str, Any]]:
    """Calls that the graph has gone on past move to the end, where their results can follow them."""
    if not results:
        return []
    return [asking([each.call for each in results]), *(result_of(each.call, each.output) for each in results)]


def _calls(message: GraphMessage) -> list[dict[str, Any]]:
    calls = [*(message.fields.get("tool_calls") or ()), *(message.fields.get("invalid_tool_calls") or ())]
    return [call for call in calls if call.get("id")]


def _completed(
    results: list[GraphMessage],
    missing: list[dict[str, Any]],
    outputs: dict[str, dict[str, Any]],
    *,
    refused: bool,
) -> list[dict[str, Any]]:
    """The results of a broken step, to be sent again, since a new run drops what that step had done."""
    kept = [
        {"role": "tool", "id": each.id or None}
        | {
            key: each.fields[key]
            for key in ("content", "tool_call_id", "name")
            if each.fields.get(key) is not None
        }
        for each in reversed(results)
    ]
    stopped = {"role": "tool", "content": NOT_APPROVED if refused else NO_RESULT}
    return kept + [
        outputs.get(call["id"]) or stopped | {"tool_call_id": call["id"], "name": call.get("name")}
        for call in missing
    ]


def _without_calls(message: GraphMessage, answered: set[Any]) -> dict[str, Any]:
    """A message to replace one with open calls, since no result can be put in mid-conversation."""
    calls = [call for call in message.fields.get("tool_calls") or () if call.get("id") in answered]
    text = message.text or ("" if calls else NO_RESULT)
    return {"role": "assistant", "id": message.id, "content": text, "tool_calls": calls}
