"""What a response is made of: a header, and a journal of entries. Both are stored as JSON."""

from typing import Literal

import msgspec

from adapter.model.events import Break, Pause, Reasoning, ToolCall, ToolResult, Usage

Status = Literal["completed", "cancelled", "failed"]


class Header(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that is fixed when a response is made, so that a later config cannot change how it reads."""

    id: str
    thread_id: str
    created_at: float
    model: str
    empty_reply: str
    previous_id: str | None = None
    metadata: dict[str, str] = {}
    show_reasoning: bool = False
    show_tools: bool = False


class End(msgspec.Struct, frozen=True, tag="end", omit_defaults=True):
    """The last entry. It is appended only once the store has committed, or has failed to."""

    status: Status
    at: float
    code: str = ""
    message: str = ""
    """For the caller. The engine's own words are in it only if the agent exposes errors."""
    cut: bool = False
    """The process died, so clients may have seen more than the journal kept."""


Entry = str | Reasoning | Break | ToolCall | ToolResult | Pause | Usage | End
"""A text delta is a bare string: there are many, and they should cost little."""

INTERRUPTED = "turn_interrupted"


def interrupted(at: float, *, cut: bool = False) -> End:
    message = "The server that ran this turn stopped before the turn ended. Send the message again."
    return End("failed", at, INTERRUPTED, message, cut)


def total_usage(entries: list[Entry]) -> Usage:
    reports = [entry for entry in entries if type(entry) is Usage]
    return Usage(sum(part.input_tokens for part in reports), sum(part.output_tokens for part in reports))
