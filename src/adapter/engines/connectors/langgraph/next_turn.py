"""A fork's turn without the history that its thread has got in the state."""

import dataclasses

from adapter.engines.connectors.langgraph.settings import LangGraphSettings
from adapter.model.events import FunctionCall, ToolCall, ToolResult
from adapter.model.turn import NOT_RUN, ForkPoint, Message, Turn


def as_next_turn(turn: Turn, fork: ForkPoint, settings: LangGraphSettings) -> Turn | None:
    """The turn with only the messages that came after the fork's point. None if those cannot be had alone."""
    way = settings.history_via or ("engine" if settings.takes_messages else "prompt")
    if way == "engine":
        seen = len(turn.history) - fork.unseen
        abandoned = _abandoned(turn.history[seen - 1]) if seen else ()
        return dataclasses.replace(turn, history=turn.history[seen:], abandoned=abandoned)
    if fork.unseen or turn.attachments:
        return None
    if way == "var":
        return dataclasses.replace(turn, vars=turn.vars | {settings.history_var: []})
    prompt = fork.bare_prompt if turn.history_in_prompt else turn.prompt
    return dataclasses.replace(turn, prompt=prompt, history_in_prompt=False)


def _abandoned(answer: Message) -> tuple[FunctionCall, ...]:
    """The calls of the caller's tools that are open in the state, since no fork brings their results."""
    not_run = {step.id for step in answer.steps if isinstance(step, ToolResult) and step.error == NOT_RUN}
    calls = (step for step in answer.steps if isinstance(step, ToolCall) and step.id in not_run)
    return tuple(FunctionCall(call.id, call.name, call.arguments) for call in calls)
