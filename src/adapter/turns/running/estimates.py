"""Estimates the tokens of a turn from what is stored of it, when the process that metered them is gone."""

import math

from adapter.model.events import FunctionCall, Reasoning, ToolCall, ToolResult, Usage
from adapter.model.journal import Entry
from adapter.model.spending import CHARACTERS_PER_TOKEN
from adapter.store.records import Messages


def unreported_tokens(messages: Messages, entries: list[Entry]) -> Usage:
    """The output since the engine's last report, and the input too if there was none."""
    written, has_report = 0, False
    for entry in entries:
        if type(entry) is Usage and (entry.input_tokens or entry.output_tokens):
            written, has_report = 0, True
        else:
            written += _characters(entry)
    read = 0 if has_report else sum(len(message.text) for message in messages.asked)
    return Usage(*(math.ceil(size / CHARACTERS_PER_TOKEN) for size in (read, written)))


def _characters(entry: Entry) -> int:
    match entry:
        case str():
            return len(entry)
        case Reasoning():
            return len(entry.delta)
        case ToolCall() | FunctionCall():
            return len(entry.arguments)
        case ToolResult():
            return len(entry.output)
    return 0
