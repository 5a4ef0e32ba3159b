"""Tells an interrupt that only waits for the user's next message from one that asks for a decision.

The first kind is given "no" as text, which a graph of the second kind would take for a yes. So both the
interrupt's words and the graph's edges must show it.
"""

import re
from typing import Any

from adapter.engines.connectors.langgraph.interrupts import schema_of
from adapter.engines.connectors.langgraph.shape import END, Shape
from adapter.engines.toolkit.loose_json import Json
from adapter.engines.toolkit.reply_schema import takes_only_text

_WHOSE = "(?:the|a|your|next|new|more|user|users|human|customer)"
_WHAT = "(?:input|message|reply|turn|question)"
_INVITATION = re.compile(
    rf"(?:(?:please )?(?:ready for|waiting for|wait for|awaiting|await|enter|type) )?(?:{_WHOSE} )*{_WHAT}"
    "|(?:waiting for |awaiting )?(?:user|human|you)"
)
_LONGEST = 80


def invites_message(interrupt: Json) -> bool:
    """Whether the interrupt asks nothing in particular."""
    schema, words = schema_of(interrupt), _words(interrupt.get("value"))
    if words is None or (schema and not takes_only_text(schema)):
        return False
    return not words or bool(_INVITATION.fullmatch(words))


def hands_back(interrupt: Json, nodes: list[str], shape: Shape) -> bool:
    """Whether the node that waits, the only one of `nodes`, leads nowhere but back into the conversation."""
    has_words = bool(_words(interrupt.get("value")))
    if len(nodes) != 1:
        return False
    if not shape.shows_way_to(node := nodes[0]):
        return has_words
    onward = shape.following(node)
    if END in onward and not has_words:
        return False
    steps = onward - {END}
    return bool(steps) and all(node in shape.reachable(step) and not shape.runs_tools(step) for step in steps)


def _words(value: Any) -> str | None:
    """A value's plain words. None for one that is more than a short text."""
    if isinstance(value, dict) and len(value) == 1:
        [value] = value.values()
    elif value in (None, {}):
        return ""
    if not isinstance(value, str) or len(value) > _LONGEST:
        return None
    return " ".join(re.sub(r"[_.:…>]", " ", value.lower().replace("'", "")).split())
