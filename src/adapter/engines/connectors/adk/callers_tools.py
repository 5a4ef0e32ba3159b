"""The caller's tools: offered in the session's state, called as long-running tools, answered by id."""

from typing import Any

from adapter.engines.errors import EngineError
from adapter.model.events import FunctionCall
from adapter.model.turn import NOT_RUN, Turn

TOOLS, CHOICE = "temp:tools", "temp:tool_choice"
"""State under `temp:` lasts for one run."""
ADKS_OWN = "adk_"
"""Calls that begin so ask for a confirmation or for credentials, and no caller may take them for its own."""


def offer(turn: Turn) -> dict[str, Any]:
    if not turn.tools:
        return {}
    if taken := next((tool.name for tool in turn.tools if tool.name.startswith(ADKS_OWN)), None):
        raise EngineError(f"the tool `{taken}` cannot be offered: names that begin with {ADKS_OWN} are ADK's")
    tools = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in turn.tools
    ]
    return {TOOLS: tools, CHOICE: turn.tool_choice or "auto"}


def response_parts(turn: Turn) -> list[dict[str, Any]]:
    return [
        *(_response(result.call, {"result": result.output}) for result in turn.results),
        *(_response(call, {"error": NOT_RUN}) for call in turn.abandoned),
    ]


def _response(call: FunctionCall, response: dict[str, str]) -> dict[str, Any]:
    return {"functionResponse": {"id": call.id, "name": call.name, "response": response}}
