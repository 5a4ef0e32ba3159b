"""A response's entries so far. Clients only read it, so a slow one holds up nothing."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Self

from adapter.model.journal import End, Entry, Header, Withdrawn, append_entry
from adapter.model.outlet import Mark, Settled, TakeBack


class Journal:
    """A list of entries that only grows, and that wakes those who wait for it. It alone knows positions."""

    def __init__(self, header: Header, entries: list[Entry]) -> None:
        self.header = header
        self.entries = entries
        self.end = entries[-1] if entries and isinstance(entries[-1], End) else None
        self.readers = 0
        """How many `Subscription`s it has."""
        self.at_next_entry: list[Callable[[], object]] = []
        """Each is called once, by the journal's writer, so it only arranges for its work to be done."""
        self._for_end: list[asyncio.Future[End]] = []
        self._marks: dict[int, int] = {}

    def add(self, entry: Settled) -> None:
        if type(entry) is str:
            self.entries.append(entry)
        elif isinstance(entry, Mark):
            self._marks[entry.name] = len(self.entries)
            return
        elif isinstance(entry, End):
            self._close(entry)
        else:
            stored = Withdrawn(self._marks[entry.mark]) if isinstance(entry, TakeBack) else entry
            append_entry(self.entries, stored)
        while self.at_next_entry:
            self.at_next_entry.pop()()

    def ended(self) -> asyncio.Future[End]:
        future: asyncio.Future[End] = asyncio.get_running_loop().create_future()
        if self.end:
            future.set_result(self.end)
        else:
            self._for_end.append(future)
        return future

    def _close(self, end: End) -> None:
        self.entries.append(end)
        self.end = end
        while self._for_end:
            if not (future := self._for_end.pop()).done():
                future.set_result(end)


@dataclass(slots=True)
class Subscription:
    """Counts a reader as present from now until its `with` block ends. Meanwhile the journal grows."""

    journal: Journal
    ignored: tuple[str, ...] = ()
    """What the reader's request held that had no effect."""
    limit_headers: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.journal.readers += 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.journal.readers -= 1
