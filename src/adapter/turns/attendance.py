"""One client's hold on a turn."""

from collections.abc import Mapping
from typing import Self

from adapter.turns.journal import Journal
from adapter.turns.planning.starter import Started
from adapter.turns.running.run import Run


class Attendance:
    """Counts a client as present from now until its `with` block ends. Meanwhile the journal grows."""

    __slots__ = ("_run", "ignored", "journal", "limit_headers")

    def __init__(self, journal: Journal, cancels: Run | None = None, started: Started | None = None) -> None:
        """`cancels` is the run, if this client's leaving can cancel it."""
        self.journal = journal
        self.ignored = started.ignored if started else ()
        """What the request held that had no effect."""
        self.limit_headers: Mapping[str, str] = started.limit_headers if started else {}
        self._run = cancels
        journal.readers += 1
        if cancels:
            cancels.creator_came()

    @property
    def cancels_on_leave(self) -> bool:
        return self._run is not None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.journal.readers -= 1
        if self._run:
            self._run.creator_left()
