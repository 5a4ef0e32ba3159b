"""The words of a turn's output beside its text."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from adapter.model.events import FunctionCall, Pause, Progress, Reasoning, ToolCall, ToolResult
from adapter.model.journal import Cited, Made
from adapter.model.outlet import Settled

_WORDS: dict[type, tuple[str, ...]] = {
    Reasoning: ("delta",),
    Progress: ("text",),
    ToolCall: ("arguments", "name"),
    ToolResult: ("output", "error"),
    Pause: ("arguments", "question", "name"),
    FunctionCall: ("arguments",),
    Cited: ("url", "title"),
    Made: ("filename",),
}
Shown = frozenset[str]
"""An agent's `show`."""


def words_of(entry: Settled) -> list[str]:
    return [text for field in _WORDS.get(type(entry), ()) if (text := getattr(entry, field))]


def with_words(entry: Settled, change: Callable[[str], str]) -> Any:
    """The entry with each of its words changed. It is the same object if none differs."""
    old = {field: text for field in _WORDS.get(type(entry), ()) if (text := getattr(entry, field))}
    new = {field: change(text) for field, text in old.items()}
    changed: Any = entry
    return entry if new == old else replace(changed, **new)


def is_shown(entry: Settled, show: Shown) -> bool:
    """Whether callers get it. Hidden progress, sources and files never come this far."""
    if isinstance(entry, ToolCall | ToolResult):
        return "tools" in show
    return "reasoning" in show or not isinstance(entry, Reasoning)
