"""Where policy meets a turn. This gate lets everything through; `adapter.rules` has the one that does not."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from adapter.engines.agent import Agent
from adapter.model.offer import Format, Tool
from adapter.model.request import Caller, TurnRequest
from adapter.model.transcript import FileRef, ThreadMessage


@dataclass(slots=True, kw_only=True)
class Draft:
    """A normalised turn, before anything is stored or sent. The gate may change it."""

    request: TurnRequest
    agent: Agent
    prompt: str
    reasons: list[str]
    """The words that came with each approval, when approvals drive the turn."""
    history: list[ThreadMessage]
    """What this request seeds."""
    instructions: str
    """The caller's, in every spelling, with those that stand from earlier turns."""
    system: str | None = None
    """The request's own `system` messages, which are stored if they hold for later turns."""
    vars: dict[str, Any]
    """As the engine will get them. A change holds for this turn only."""
    extra_fields: dict[str, Any]
    attachments: tuple[FileRef, ...]
    """The prompt's. Those of seeded messages are in `history`."""
    outputs: list[str] = field(default_factory=list)
    """What the caller's own tools gave, when that drives the turn."""
    tools: tuple[Tool, ...] = ()
    format: Format | None = None
    """Only if it reaches the engine."""
    added_instructions: list[str] = field(default_factory=list)

    @property
    def all_instructions(self) -> str:
        """What the engine gets: the agent's own, the caller's, then those that rules added."""
        return paragraphs(self.agent.settings.instructions, self.instructions, *self.added_instructions)


@dataclass(frozen=True, slots=True)
class Admission:
    """A turn's place within its limits."""

    release: Callable[[], None] = lambda: None
    """Called when the turn ends, or never begins."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """What is left of the limits, for the reply."""
    admit_made_file: Callable[[FileRef], Awaitable[None]] | None = None
    """Raises `ApiError` if a file that the agent made may not be kept."""


class Allowance:
    """An upload's place within its limits, from before its first byte until it is kept or dropped."""

    def arrived(self, size: int) -> None:
        """Raises `ApiError` if so many bytes of the file are too many."""

    def release(self) -> None:
        """Called when the upload has ended, well or not."""


class Gate:
    @property
    def headers_read(self) -> frozenset[str]:
        """The names of the request's headers on which `apply` depends."""
        return frozenset()

    def screen(self, key: str, user: str | None) -> None:
        """Raises `ApiError` if no turn would be admitted now. `user` is None until the body names it."""

    def apply(self, draft: Draft) -> None:
        """Changes the draft or raises `ApiError`. A request that lost a race comes here again."""

    async def admit(self, draft: Draft) -> Admission:
        """Counts a turn against its limits, once, or raises `ApiError`."""
        return Admission()

    async def begin_file(self, key: str, user: str | None, file_id: str, least: int) -> Allowance:
        """Raises `ApiError` if an upload of at least so many bytes would not be kept."""
        return Allowance()

    async def admit_file(self, caller: Caller, file_id: str, size: int) -> None:
        """Raises `ApiError` if an upload may not be kept."""

    def as_stored(self, text: str, caller: Caller, agent: Agent) -> str:
        """What `apply` may have made of a text, so that a client's resent copy is still recognised."""
        return text


def paragraphs(*texts: str | None) -> str:
    return "\n\n".join(filter(None, texts))
