"""A trace that is read while its turn runs, with each row's place among the caller's events."""

import asyncio
from typing import Any

import msgspec

from adapter.console.showing import cut
from adapter.engines.secrets import Redactor
from adapter.model.trace import StepKind, Trace
from adapter.probe import view
from adapter.turns.journal import Journal
from adapter.wire.responses.stream import ResponseStream

MOST_ROWS = 2000
WITHHELD = "(not shown, since rules hold for this turn's output)"
_BEGIN_ROWS = ("request", "reply", "frame")


class LiveTrace(Trace):
    """A trace that holds only the unread steps, and those of the last row, which may still grow."""

    def __init__(self, redactor: Redactor) -> None:
        super().__init__()
        self.news = asyncio.Event()
        self.closed = False
        self._redactor = redactor
        self._journal: Journal | None = None
        self._replay: ResponseStream | None = None
        self._marks: list[int] = []  # for each row in `steps`, how long the journal was when it began
        self._rows_before = self._entries_replayed = self._events_replayed = 0

    def note(self, kind: StepKind, detail: Any) -> None:
        if self.closed:
            return
        if kind in _BEGIN_ROWS or not self.steps:
            self._marks.append(len(self._journal.entries) if self._journal else 0)
            self.closed = self._rows_before + len(self._marks) > MOST_ROWS
        self.steps.append((kind, detail))
        self.news.set()

    def follow(self, journal: Journal) -> None:
        self._journal, self._replay = journal, ResponseStream(journal.header)

    def take(self) -> list[dict[str, Any]]:
        """The rows that are new or have grown. A row that has grown comes again, with the same `index`."""
        found: list[dict[str, Any]] = []
        if self.news.is_set():
            self.news.clear()
            for row, mark in zip(view.rows(self, self._redactor), self._marks, strict=True):
                index = self._rows_before + len(found)
                row = _without_words(row) if self.withholds_output else row
                shown = _shown(row) if index < MOST_ROWS else {"kind": "cut"}
                found.append({**shown, "index": index, "first_event": self._events_before(mark)})
            last = max((at for at, (kind, _) in enumerate(self.steps) if kind in _BEGIN_ROWS), default=0)
            self._rows_before += len(self._marks) - 1
            del self.steps[:last], self._marks[:-1]
        if self._journal and self._journal.end:
            index, mark = self._rows_before + len(self._marks), len(self._journal.entries) - 1
            ending = {"kind": "end", "text": self._journal.end.status}
            found.append({**ending, "index": index, "first_event": self._events_before(mark)})
            self._journal = None
        return found

    def _events_before(self, mark: int) -> int:
        """Events are numbered from the journal alone, so a second rendering counts as the caller's does."""
        if self._journal and self._replay:
            entries = self._journal.entries[self._entries_replayed : mark]
            self._entries_replayed += len(entries)
            self._events_replayed += len(self._replay.render(entries))
        return self._events_replayed


def _without_words(row: view.Row) -> view.Row:
    """A match can be cut across frames, and a request can quote an earlier answer, so none is shown."""
    kinds = [event.partition(" ")[0] for event in row.events]
    text = row.text and WITHHELD if row.kind == "frame" else row.text
    return msgspec.structs.replace(row, text=text, body=row.body and WITHHELD, events=kinds)


def _shown(row: view.Row) -> dict[str, Any]:
    long_parts = {
        "text": cut(row.text),
        "body": cut(row.body),
        "events": [cut(event) for event in row.events],
    }
    return msgspec.structs.asdict(row) | long_parts
