"""The caller's tools. A graph asks for one by ending on its call, or by a headless tool's interrupt."""

from collections.abc import Collection, Iterable
from typing import Any

from adapter.engines.connectors.langgraph.messages import GraphMessage
from adapter.engines.toolkit.loose_json import as_object, string
from adapter.model.events import FunctionCall, arguments_text
from adapter.model.turn import Turn

TOOL_KEYS = frozenset({"copilotkit", "tools"})
OFFER_KEYS = TOOL_KEYS | {"tool_choice"}


def offer(turn: Turn) -> dict[str, Any]:
    """The input's keys for them. They stay in the thread's state, so a turn with no tools has them too."""
    choice = turn.tool_choice or "auto"
    only = choice["name"] if isinstance(choice, dict) else None
    tools = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in turn.tools
        if choice != "none" and only in (None, tool.name)
    ]
    forced = only or ("any" if choice == "required" else None)  # in the words of `bind_tools`
    return {"copilotkit": {"actions": tools}, "tools": tools, "tool_choice": forced}


def unanswered(messages: Iterable[GraphMessage]) -> list[FunctionCall]:
    found: dict[str, FunctionCall] = {}
    for message in messages:
        if message.role == "tool":
            found.pop(message.fields.get("tool_call_id", ""), None)
        found |= {call.id: FunctionCall(call.id, call.name, call.arguments) for call in message.calls}
    return list(found.values())


def headless_call(interrupt: dict[str, Any], offered: Collection[str]) -> FunctionCall | None:
    """The call, if the interrupt is that of a tool which the graph declares and leaves to the caller."""
    value = as_object(interrupt.get("value"))
    call = as_object(value.get("toolCall") or value.get("tool_call"))
    if value.get("type") != "tool" or string(call.get("name")) not in offered:
        return None
    call_id, token = string(call.get("id")) or interrupt["id"], {"interrupt": interrupt["id"]}
    return FunctionCall(call_id, call["name"], arguments_text(call.get("args")), token)


def headless_results(turn: Turn) -> dict[str, str]:
    """The outputs that resume interrupts, by the interrupts' ids."""
    tokens = ((result.call.token or {}, result.output) for result in turn.results)
    return {token["interrupt"]: output for token, output in tokens if "interrupt" in token}


def resumes(turn: Turn) -> bool:
    """Whether the turn goes on with an interrupted run, and does not start one.

    A resume has no room for a message. So outputs that come with one start a run, which answers both at once.
    """
    has_message = turn.prompt or turn.attachments or turn.history
    return bool(turn.answers or (headless_results(turn) and not has_message))
