"""What a turn leaves in its engine, beside the session that its thread goes on in."""

from collections.abc import Callable

import msgspec

SESSION = "session"
UNNAMED = "session begun by"
"""The kind of a session whose id was never learnt. Its id is that of the response which may have begun it."""
MEMORIES = "memories of"
"""The kind of what an engine keeps under an end user's id."""


class Remain(msgspec.Struct, frozen=True, omit_defaults=True):
    """One thing that an engine holds, and the server that has it."""

    id: str
    backend: str = ""
    by_plain_url: bool = False
    """That server was its agent's one `url`, which may since have been edited to another address for it."""
    kind: str = SESSION
    engine: str = ""
    """The connector that knows it. Empty if that was not noted."""

    def is_same_as(self, other: "Remain") -> bool:
        return (self.id, self.kind, self.backend) == (other.id, other.kind, other.backend)


class Remains:
    """A connector's notes of what its engine now holds. The adapter has each thing deleted in its time.

    A session that the thread goes on in needs no note, and none has it deleted.
    """

    def __init__(self, on_change: Callable[[], None] | None = None) -> None:
        self.place = Remain("")
        """Where the turn is now."""
        self.noted: dict[Remain, bool] = {}
        """Whether each lasts as long as the thread."""
        self.on_change = on_change

    def keep(self, its_id: str, kind: str = SESSION) -> None:
        """Has it deleted with the thread, or when one of the thread's responses is."""
        self._note(self.here(its_id, kind), lasts=True)

    def discard(self, its_id: str, kind: str = SESSION) -> None:
        """Has it deleted once this turn has ended."""
        self._note(self.here(its_id, kind), lasts=False)

    def forget(self, its_id: str, kind: str = SESSION) -> None:
        """Takes back a note."""
        self.noted.pop(self.here(its_id, kind), None)

    def here(self, its_id: str, kind: str = SESSION) -> Remain:
        place = self.place
        return Remain(its_id, place.backend, place.by_plain_url, kind, place.engine)

    def _note(self, what: Remain, *, lasts: bool) -> None:
        is_new = what not in self.noted
        self.noted[what] = lasts
        if is_new and self.on_change:
            self.on_change()
