"""Holds an engine's citations until the text that they back is in the journal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from adapter.model.events import Citation
from adapter.model.journal import Cited

M = TypeVar("M")


@dataclass(slots=True)
class _Held(Generic[M]):
    citation: Citation
    message: M | None
    has_span: bool
    after: int = 0
    """How many entries the answer had when it was given."""


class Citations(Generic[M]):
    """`M` is a message of the answer. A citation goes when its message's text is replaced."""

    def __init__(self) -> None:
        self.waiting: list[_Held[M]] = []
        self._given: list[_Held[M]] = []

    def add(self, citation: Citation, message: M | None) -> None:
        counts = citation.message is None or message is not None
        self.waiting.append(_Held(citation, message, counts and (citation.end or 0) > 0))

    def due(
        self, shown: Sequence[tuple[M, int]], entries_sent: int, first: int, *, last_chance: bool
    ) -> list[Cited]:
        """The entries to add now, of those that wait from `first` on.

        `shown` has each message so far, with the number of its characters that are in the journal.
        """
        total, places = 0, {}
        for message, size in shown:
            places[message] = (total, size)
            total += size
        entries, later = [], []
        for held in self.waiting[first:]:
            citation, end = held.citation, held.citation.end or 0
            before, size = (0, total) if held.message is None else places.get(held.message, (0, 0))
            if held.has_span and end <= size:
                start = end if citation.start is None else min(max(citation.start, 0), end)
                entries.append(Cited(citation.url, citation.title, total - before - end, end - start))
            elif last_chance and (size or held.message is None):
                entries.append(Cited(citation.url, citation.title))
            else:
                later.append(held)
                continue
            held.after = entries_sent
            self._given.append(held)
        self.waiting[first:] = later
        return entries

    def drop(self, message: M) -> None:
        self.waiting = [held for held in self.waiting if held.message is not message]
        self._given = [held for held in self._given if held.message is not message]

    def keep_spans_of(self, message: M | None) -> None:
        """Keeps one message's spans, as the answer is now that text. Other sources go at its end."""
        for held in (*self.waiting, *self._given):
            if message is None or held.message is not message:
                held.message, held.has_span = None, False

    def withdrawn_from(self, mark: int) -> int:
        """Those that the journal has lost with their text are given again, if that text is. Counts them."""
        self.waiting[:0] = lost = [held for held in self._given if held.after >= mark]
        self._given = [held for held in self._given if held.after < mark]
        return len(lost)
