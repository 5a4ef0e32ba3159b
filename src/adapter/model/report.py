"""What logs, metrics and traces learn about a turn. They watch from outside."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol


@dataclass(slots=True, kw_only=True, eq=False)
class TurnReport:
    id: str
    """The UUID of both the request and the response."""
    thread_id: str
    key: str
    agent: str
    engine: str
    request_headers: Mapping[str, str]
    engine_headers: dict[str, str] = field(default_factory=dict)
    """Sent with every call to the engine. An observer may add to them in `started`."""

    status: str = "in_progress"
    backend: str = ""
    """Where it ended, if its agent lists backends."""
    unreachable: Sequence[str] = ()
    """The backends to which it could not connect."""
    code: str = ""
    detail: str = ""
    """Why it failed, in the engine's own words."""
    reseed: str = ""
    """Why the whole history was sent: fork, delete, lost_session, moved, engine_changed or no_session."""
    first_delta_seconds: float | None = None
    seconds: float = 0
    input_tokens: int = 0
    output_tokens: int = 0


class Observer(Protocol):
    def started(self, report: TurnReport) -> None: ...

    def ended(self, report: TurnReport) -> None: ...
