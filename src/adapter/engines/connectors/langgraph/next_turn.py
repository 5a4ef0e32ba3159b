"""A fork's turn without the history that its thread has got in the state."""

import dataclasses
import re

from adapter.engines.connectors.langgraph.settings import LangGraphSettings
from adapter.model.events import FunctionCall, ToolCall, ToolResult
from adapter.model.turn import NOT_RUN, Message, Turn

_HISTORY = re.compile(r"<history>\n.*\n</history>(?:\n\n)?", re.DOTALL)
"""Only ours can match, since the tags are escaped in all else that a prompt holds."""


def as_next_turn(turn: Turn, unseen: int, settings: LangGraphSettings) -> Turn | None:
    """The turn with only its last `unseen` messages. None if those cannot be told from the rest."""
    way = settings.history_via or ("engine" if settings.takes_messages else "prompt")
    if way == "engine":
        seen = len(turn.history) - unseen
        abandoned = _abandoned(turn.history[seen - 1]) if seen else ()
        return dataclasses.replace(turn, history=turn.history[seen:], abandoned=abandoned)
    if unseen or turn.attachments:
        return None
    if way == "var":
        return dataclasses.replace(turn, vars=turn.vars | {settings.history_var: []})
    return dataclasses.replace(turn, prompt=_HISTORY.sub("", turn.prompt, count=1), history_in_prompt=False)


def _abandoned(answer: Message) -> tuple[FunctionCall, ...]:
    """The calls of the caller's tools that are open in the state, since no fork brings their results."""
    not_run = {step.id for step in answer.steps if isinstance(step, ToolResult) and step.error == NOT_RUN}
    calls = (step for step in answer.steps if isinstance(step, ToolCall) and step.id in not_run)
    return tuple(FunctionCall(call.id, call.name, call.arguments) for call in calls)
