"""The caller's tools as AG-UI declares them. The protocol has no `tool_choice`, so the list has to say it."""

from typing import Any

from adapter.model.turn import Turn

_MUST_CALL = "You must call this tool. Do not answer in plain text."
_MUST_CALL_ONE = "You must call this or another tool. Do not answer in plain text."


def tools(turn: Turn) -> list[dict[str, Any]]:
    """The caller's tools. A demand for a call goes in the descriptions, which reach any server's model."""
    choice = turn.tool_choice
    offered = [] if choice == "none" else list(turn.tools)
    if isinstance(choice, dict):
        offered = [tool for tool in offered if tool.name == choice["name"]]
    demand = ""
    if choice not in (None, "auto"):
        demand = _MUST_CALL if len(offered) == 1 else _MUST_CALL_ONE
    return [
        {
            "name": tool.name,
            "description": "\n\n".join(filter(None, [tool.description, demand])),
            "parameters": tool.parameters,
        }
        for tool in offered
    ]
