"""What the outlets of one turn's rules share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from adapter.model.outlet import Settled
from adapter.rules.output.originals import Name, Waiting
from adapter.rules.output.words import Shown
from adapter.turns.aside import CallersThreads
from adapter.turns.stage import Draft

T = TypeVar("T")


@dataclass(slots=True)
class Review:
    draft: Draft
    threads: CallersThreads
    changed: set[Name] = field(default_factory=set)
    """The calls and pauses that are not as the engine gave them."""

    @property
    def show(self) -> Shown:
        return self.draft.agent.settings.show

    async def aside(self, work: Callable[..., T], *arguments: Any) -> T:
        return await self.threads.run(self.draft.request.caller, work, *arguments)

    def note_change(self, old: Settled, new: Settled) -> None:
        if new is not old and isinstance(old, Waiting):
            self.changed.add((type(old), old.id))
