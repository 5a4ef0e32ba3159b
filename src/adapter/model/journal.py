"""What a response is made of: a header, and a journal of entries. Both are stored as JSON."""

from typing import Literal

import msgspec

from adapter.model.events import (
    Break,
    CutOff,
    FunctionCall,
    Pause,
    Phase,
    Progress,
    Reasoning,
    ToolCall,
    ToolResult,
    Usage,
)

Status = Literal["completed", "incomplete", "cancelled", "failed"]


class Decided(msgspec.Struct, frozen=True, omit_defaults=True):
    """An approval request that a turn answers, and how to know the call that it was about."""

    request_id: str
    name: str
    call_id: str | None = None
    is_approved: bool = False

    def is_about(self, call: ToolCall) -> bool:
        return call.id == self.call_id if self.call_id else call.name == self.name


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
    metadata_by: str = ""
    """The earlier response whose vars `metadata` shows, if the request set none."""
    decided: tuple[Decided, ...] = ()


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

    @property
    def is_move(self) -> bool:
        """Whether only this process's part is over. Such an end is never stored."""
        return self.code == MOVED


class Withdrawn(msgspec.Struct, frozen=True, tag="withdrawn"):
    """The engine took back the text between this position and here.

    Each of its deltas and citations becomes an empty string, so that the other entries keep their positions.
    """

    start: int


class MessageKind(msgspec.Struct, frozen=True, tag="manner", omit_defaults=True):
    """What kind of message the text from here on is."""

    phase: Phase | None = None
    refusal: bool = False


class Cited(msgspec.Struct, frozen=True, tag="cited", omit_defaults=True):
    """A source. Its span is counted back from here, since what items the text falls into is not yet known."""

    url: str
    title: str
    back: int | None = None
    """How many characters of text came after the span. None puts it at the end of the answer."""
    length: int = 0


class Made(msgspec.Struct, frozen=True, tag="made", omit_defaults=True):
    """A file that the agent made, and that is stored with the turn's end."""

    id: str
    filename: str
    media_type: str
    image: str = ""
    """An image in base64, for replies come from the journal alone. A long one takes several entries."""


class Returned(msgspec.Struct, frozen=True, tag="returned"):
    """What the caller's own tool gave for a call of the turn before. It is history, and is never shown."""

    id: str
    """The engine's id for the call."""
    output: str
    """A long one takes several entries."""


class Noted(msgspec.Struct, frozen=True, tag="noted", omit_defaults=True):
    """The turn only added its input to the thread, and called no engine."""

    compaction: bool = False


class Seam(msgspec.Struct, frozen=True, tag="seam", omit_defaults=True):
    """Another process went on from here. The streams of the one before had numbered more events.

    After a handover that is one, the error which ended them. After a crash it is any number.
    """

    after_crash: bool = False


class Withheld(msgspec.Struct, frozen=True, tag="withheld"):
    """A rule has held back the rest of the answer. The calls from here on are history, and are not shown."""


Entry = (
    str | Reasoning | Break | ToolCall | ToolResult | Pause | Usage | Withdrawn | End
    | FunctionCall | Returned | MessageKind | Cited | Made | Progress | Noted | Seam | Withheld
)  # fmt: skip
"""A text delta is a bare string: there are many, and they should cost little."""

# An entry is stored in one write, so what a caller or a file makes long is cut to this.
PIECE_CHARACTERS = 256 * 1024
INTERRUPTED = "turn_interrupted"
REWRITTEN = "answer_rewritten"
MOVED = "turn_moved"


def interrupted(at: float, *, cut: bool = False) -> End:
    message = "The server that ran this turn stopped before the turn ended. Send the message again."
    return End("failed", at, INTERRUPTED, message, cut)


def moved(at: float) -> End:
    message = (
        "This server no longer runs the turn, which goes on in another. Do not send the message again. "
        "GET the response, or resume its stream after the last event before this error."
    )
    return End("failed", at, MOVED, message)


def rewritten(at: float, *, has_answer: bool = False) -> End:
    advice = "Discard it, and GET the response." if has_answer else "Discard it. Its tools may have run."
    message = f"The agent took back text that this stream had sent. {advice}"
    return End("failed", at, REWRITTEN, message)


def append_entry(entries: list[Entry], entry: Entry) -> None:
    """Adds an entry to a journal, and blanks the text that it withdraws."""
    if type(entry) is Withdrawn:
        entries[entry.start :] = ["" if type(old) in (str, Cited) else old for old in entries[entry.start :]]
    entries.append(entry)


def returned(call_id: str, output: str) -> list[Entry]:
    starts = range(0, len(output) or 1, PIECE_CHARACTERS)
    return [Returned(call_id, output[start : start + PIECE_CHARACTERS]) for start in starts]


def returned_outputs(entries: list[Entry]) -> dict[str, str]:
    """What the caller's tools gave, by the engine's ids for the calls."""
    pieces: dict[str, list[str]] = {}
    for entry in entries:
        if type(entry) is Returned:
            pieces.setdefault(entry.id, []).append(entry.output)
    return {call_id: "".join(output) for call_id, output in pieces.items()}


def total_usage(entries: list[Entry]) -> Usage:
    return sum([entry for entry in entries if type(entry) is Usage], Usage())
