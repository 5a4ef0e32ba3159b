"""Where policy meets a turn. This gate lets everything through; `adapter.rules` has the one that does not."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from adapter.engines.agent import Agent
from adapter.model.request import Caller, TurnRequest
from adapter.model.transcript import FileRef, Said


@dataclass(slots=True, kw_only=True)
class Draft:
    """A normalised turn, before anything is stored or sent. The gate may change it."""

    request: TurnRequest
    agent: Agent
    prompt: str
    reasons: list[str]
    """The words that came with each approval, when approvals drive the turn."""
    history: list[Said]
    """What this request seeds."""
    instructions: str
    """The caller's, in every spelling, with those that stand from earlier turns."""
    vars: dict[str, Any]
    """As the engine will get them. A change holds for this turn only."""
    extra_fields: dict[str, Any]
    attachments: tuple[FileRef, ...]
    """The prompt's. Those of seeded messages are in `history`."""
    added_instructions: list[str] = field(default_factory=list)


class Gate:
    def police(self, draft: Draft) -> None:
        """Changes the draft or raises `ApiError`. A request that lost a race is policed again."""

    async def admit(self, draft: Draft) -> Callable[[], None]:
        """Counts a turn against its limits, once. The result is called when the turn ends or never begins."""
        return _nothing

    async def admit_file(self, caller: Caller, size: int) -> None:
        """Raises `ApiError` if an upload may not be kept."""

    def as_stored(self, text: str, caller: Caller, agent: Agent) -> str:
        """What `police` may have made of a text, so that a client's resent copy is still recognised."""
        return text


def _nothing() -> None:
    pass
