"""Models refuse a conversation in which a tool call has no result, as a run that broke off leaves it."""

from typing import Any

from adapter.engines.langgraph.messages import GraphMessage, only_appends

NO_RESULT = "The run stopped before this call returned. It may or may not have taken effect."


def repairs(messages: list[GraphMessage]) -> list[dict[str, Any]]:
    """The messages that make the conversation whole again, to be sent before the next prompt."""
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
            found += _completed(results if can_replace else [], missing)
        elif missing and can_replace:
            found.append(_without_calls(message, answered))
        results, is_last = [], False
    return found


def _calls(message: GraphMessage) -> list[dict[str, Any]]:
    calls = [*(message.fields.get("tool_calls") or ()), *(message.fields.get("invalid_tool_calls") or ())]
    return [call for call in calls if call.get("id")]


def _completed(results: list[GraphMessage], missing: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A new run drops what the broken step had done, so the results that it has are sent again."""
    kept = [
        {"role": "tool", "id": each.id or None}
        | {
            key: each.fields[key]
            for key in ("content", "tool_call_id", "name")
            if each.fields.get(key) is not None
        }
        for each in reversed(results)
    ]
    stopped = {"role": "tool", "content": NO_RESULT}
    return kept + [stopped | {"tool_call_id": call["id"], "name": call.get("name")} for call in missing]


def _without_calls(message: GraphMessage, answered: set[Any]) -> dict[str, Any]:
    """No result can be put in the middle of a conversation, so the message is replaced."""
    calls = [call for call in message.fields.get("tool_calls") or () if call.get("id") in answered]
    return {"role": "assistant", "id": message.id, "content": message.text or NO_RESULT, "tool_calls": calls}
