"""What a takeover run writes down."""

from collections import Counter
from dataclasses import dataclass, field

from tests.faults.takeovers.agents.script import Script

DRAIN_SECONDS = 2


@dataclass
class Call:
    """One HTTP request about a turn."""

    what: str
    """`create`, `retry`, `resume` or `get`."""
    is_stream: bool = False
    outcome: str = ""
    """`ok`, the code of a stream's error event, or what else went wrong."""
    seconds: float = 0


@dataclass
class Answer:
    """A response, as a client got it."""

    status: str
    text: str
    tool_results: list[str] = field(default_factory=list)
    approvals: list[str] = field(default_factory=list)


@dataclass
class Turn:
    script: Script
    engine: str
    user: str
    among_kills: bool
    response_id: str | None = None
    calls: list[Call] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    """Of the events that were streamed, over however many connections, apart from errors."""
    deltas: str = ""
    is_streamed_to_end: bool = False
    seen: Answer | None = None
    """The end that its client was told, if any."""
    stored: list[Answer] = field(default_factory=list)
    """Each response that its requests made, as it is read once the faults are over."""

    def __str__(self):
        calls = ", ".join(f"{call.what} {call.outcome} in {call.seconds:.1f} s" for call in self.calls[:6])
        return f"{self.script.prompt} on {self.engine} ({self.response_id}; {calls})"


@dataclass
class Record:
    turns: dict[str, Turn] = field(default_factory=dict)
    ledger: dict[str, list[str]] = field(default_factory=dict)
    """What the agents noted, by turn."""
    leftovers: dict[str, int] = field(default_factory=dict)
    """Counts of what an idle store or engine should not hold."""
    surprises: list[str] = field(default_factory=list)
    faults: Counter = field(default_factory=Counter)
    takeovers: Counter = field(default_factory=Counter)
    """By the engine, and by what went before: a crash or a handover."""
