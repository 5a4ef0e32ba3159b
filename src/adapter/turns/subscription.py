"""One reader's presence at a turn's journal."""

from collections.abc import Mapping
from typing import Self

from adapter.turns.journal import Journal
from adapter.turns.planning.starter import Started


class Subscription:
    """Counts a reader as present from now until its `with` block ends. Meanwhile the journal grows."""

    __slots__ = ("ignored", "journal", "limit_headers")

    def __init__(self, journal: Journal, started: Started | None = None) -> None:
        self.journal = journal
        self.ignored = started.ignored if started else ()
        """What the request held that had no effect."""
        self.limit_headers: Mapping[str, str] = started.limit_headers if started else {}
        journal.readers += 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.journal.readers -= 1
