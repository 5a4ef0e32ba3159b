"""What a response is made of: a header, and a journal of entries. Both are stored as JSON."""

from typing import Literal

import msgspec

from adapter.model.events import Break, CutOff, Pause, Reasoning, ToolCall, ToolResult, Usage

Status = Literal["completed", "incomplete", "cancelled", "failed"]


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
    retry_after: str = ""
    """The engine's own header, if it refused the turn for its rate."""
    cut_off: CutOff | None = None
    """Why the answer is incomplete."""


class Withdrawn(msgspec.Struct, frozen=True, tag="withdrawn"):
    """The engine took back the text between this position and here.

    Each of its deltas becomes an empty string, so that the other entries keep their positions.
    """

    start: int


Entry = str | Reasoning | Break | ToolCall | ToolResult | Pause | Usage | Withdrawn | End
"""A text delta is a bare string: there are many, and they should cost little."""

INTERRUPTED = "turn_interrupted"
REWRITTEN = "answer_rewritten"


def interrupted(at: float, *, cut: bool = False) -> End:
    message = "The server that ran this turn stopped before the turn ended. Send the message again."
    return End("failed", at, INTERRUPTED, message, cut)


def rewritten(at: float) -> End:
    message = "The agent took back text that this stream had sent. Discard it. Its tools may have run."
    return End("failed", at, REWRITTEN, message)


def append_entry(entries: list[Entry], entry: Entry) -> None:
    """Adds an entry to a journal, and blanks the text that it withdraws."""
    if type(entry) is Withdrawn:
        entries[entry.start :] = ["" if type(old) is str else old for old in entries[entry.start :]]
    entries.append(entry)


def total_usage(entries: list[Entry]) -> Usage:
    return sum([entry for entry in entries if type(entry) is Usage], Usage())
