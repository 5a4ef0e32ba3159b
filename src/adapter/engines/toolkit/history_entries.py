"""A message of the history as plain JSON, for engines whose protocol is the adapter's or the operator's."""

from adapter.engines.toolkit.loose_json import Json
from adapter.model.events import Text, ToolCall
from adapter.model.turn import Message, Step


def entry(message: Message) -> Json:
    said: Json = {"role": message.role, "text": message.text}
    if message.steps:
        said["steps"] = [_step(step, message.client_calls) for step in message.steps]
    return said


def _step(step: Step, client_calls: frozenset[str]) -> Json:
    """A step in the shape of the workflow protocol's event for it."""
    if isinstance(step, Text):
        return {"type": "text", "delta": step.delta}
    if isinstance(step, ToolCall):
        kind = "function_call" if step.id in client_calls else "tool_call"
        return {"type": kind, "id": step.id, "name": step.name, "arguments": step.arguments}
    outcome = {"output": step.output} if step.error is None else {"error": step.error}
    return {"type": "tool_result", "id": step.id, **outcome}
