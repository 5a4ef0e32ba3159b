"""Where a turn's instructions go, so that the model sees them once, and in that turn alone.

A system message stands at the head of the thread, which is what a trimming node drops first. Nothing shows
such a node before it acts. So wherever one may exist, the instructions go in the newest user message.
"""

from typing import Any

from adapter.engines.connectors.langgraph.memo import ThreadMemo
from adapter.engines.connectors.langgraph.messages import REMOVE_ALL, GraphMessage, messages_in, only_appends
from adapter.engines.connectors.langgraph.settings import MESSAGES
from adapter.engines.connectors.langgraph.shape import Shape
from adapter.engines.connectors.langgraph.summary import has_summary
from adapter.engines.toolkit.loose_json import Json
from adapter.model.turn import Turn

INSTRUCTIONS_ID = "responses-adapter-instructions"
INSTRUCTED = "-instructed"
"""Ends the id of a prompt that holds instructions."""
_CLOSING = "</instructions>\n\n"


class Observed:
    """What a run shows of how the graph treats the conversation."""

    def __init__(self) -> None:
        self.dropped = False
        """A node removed the system message, or put a summary in its place."""
        self.returned = False
        """A node returned it, so the graph's reducer does not just append."""
        self.workers: set[str] = set()
        """The nodes that were seen at another job than trimming."""

    def step(self, path: str, writes: list[Json], messages: list[GraphMessage], *, has_spoken: bool) -> None:
        for message in messages:
            if message.role == "remove":
                self.dropped |= message.id in (INSTRUCTIONS_ID, REMOVE_ALL)
            else:
                self.returned |= message.id == INSTRUCTIONS_ID
        self.dropped |= any(map(has_summary, writes))
        wrote_messages = any(MESSAGES in write for write in writes)
        if has_spoken or (not wrote_messages and any(_is_data(v) for each in writes for v in each.values())):
            self.workers.add(path)


def belong_in_prompt(turn: Turn, memo: ThreadMemo, shape: Shape) -> bool:
    """Whether a system message could be trimmed, or stand in mid-conversation. A first turn's cannot."""
    if memo.trims or (turn.session_id and not memo.system):
        return True
    may_trim = not shape.nodes or shape.has_deep_agent or not shape.preparing <= memo.workers
    return may_trim and bool(turn.session_id or turn.history)


def system_messages(instructions: str, memo: ThreadMemo) -> list[Json]:
    """The system messages to send. They stay in the thread, so each replaces or removes the one before."""
    message = {"role": "system", "id": INSTRUCTIONS_ID, "content": instructions}
    if instructions:
        return [message]
    if memo.system:
        # Removing an id that the graph has trimmed away is an error, so it is written first.
        return [message, {"role": "remove", "id": INSTRUCTIONS_ID, "content": ""}]
    return []


def are_last_in(stored: list[GraphMessage], instructions: str) -> bool:
    """Whether the thread's newest instructions are these."""
    return instructions == next((each.text for each in reversed(stored) if each.id == INSTRUCTIONS_ID), None)


def taken_back(stored: list[GraphMessage]) -> list[Json]:
    """Earlier prompts as they were before instructions were put in them."""
    found = []
    for message in () if only_appends(stored) else stored:
        if message.id.endswith(INSTRUCTED) and message.text.startswith("<instructions>"):
            content = message.fields["content"]
            first, *files = [{"text": content}] if isinstance(content, str) else content
            text = first.get("text", "").partition(_CLOSING)[2]
            blocks = [*([{"type": "text", "text": text}] if text else []), *files] if files else text
            found.append({"role": "user", "id": message.id, "content": blocks})
    return found


def _is_data(value: Any) -> bool:
    """Whether a node's value is data, and not a trimming node's count or its shorter conversation."""
    return bool(value) and isinstance(value, str | list | dict) and not messages_in(value)
