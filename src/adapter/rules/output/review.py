"""What the outlets of one turn's rules share."""

from dataclasses import dataclass, field

from adapter.model.events import Pause, ToolCall
from adapter.model.outlet import Settled
from adapter.rules.output.originals import Name
from adapter.rules.output.words import Shown
from adapter.turns.stage import Draft


@dataclass(slots=True)
class Review:
    draft: Draft
    changed: set[Name] = field(default_factory=set)
    """The calls and pauses that are not as the engine gave them."""

    @property
    def show(self) -> Shown:
        return self.draft.agent.settings.show

    def note_change(self, old: Settled, new: Settled) -> None:
        if new is not old and isinstance(old, ToolCall | Pause):
            self.changed.add((type(old), old.id))
