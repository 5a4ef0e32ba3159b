"""Fits a run that is read again from its start onto the journal that its first reading left."""

import itertools
from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from msgspec.structs import astuple, replace

from adapter.engines.errors import AnswerRewritten
from adapter.model.events import (
    Break,
    Done,
    FunctionCall,
    Pause,
    Progress,
    Reasoning,
    ToolCall,
    ToolResult,
    Usage,
)
from adapter.model.journal import Cited, Entry, Made, MessageKind, Withdrawn, total_usage
from adapter.model.outlet import Mark, Outlet, Settled, TakeBack
from adapter.model.transcript import FileRef
from adapter.turns.running.earlier_text import EarlierReasoning, EarlierText
from adapter.turns.running.recorder import Recorder


class _Place(NamedTuple):
    """Where a mark falls: in the journal's entry at `position`, which holds `repeated[start:stop]` first."""

    position: int
    start: int
    stop: int


class CatchUp(Outlet):
    """Passes on only what the journal lacks. It comes after the stages, so they see the whole output anew.

    The engine may cut its text in other places this time, and may leave out calls. If its text differs, it
    has the last word: the journal's is withdrawn from the start of that message, and a streamed turn fails.
    """

    def __init__(self, recorder: Recorder, *, streamed: bool) -> None:
        super().__init__(recorder)
        entries = recorder.entries
        self._recorder = recorder
        self._streamed = streamed
        self._text = EarlierText(entries)
        self._reasoning = EarlierReasoning(entries)
        self._had = Counter(map(_identity, entries))
        self._old_usage = self._usage = total_usage(entries)
        self._new_usage = Usage()
        self._repeated: list[Entry] = []  # the text, and what goes with it, that was left out
        self._places: dict[int, _Place] = {}
        self._place = _Place(self._text.position, 0, 0)
        after_text = itertools.takewhile(lambda entry: not (type(entry) is str and entry), reversed(entries))
        self._last_breaks = sum(type(entry) is Break for entry in after_text)
        self._out_of_place: dict[str, list[Entry]] = {}  # new calls with their results, by id
        self._old_files = list({entry.id: entry for entry in entries if type(entry) is Made}.values())
        self._file_ids: dict[str, str] = {}
        recorder.files.clear()  # they come again, and a staged file that no turn keeps is removed

    def add(self, entry: Settled) -> None:
        if type(entry) is str:
            self._add_text(entry)
        elif isinstance(entry, Mark):
            self._mark(entry)
        elif isinstance(entry, TakeBack):
            self._take_back(entry)
        elif isinstance(entry, Usage):
            self._count(entry)
        elif isinstance(entry, Reasoning):
            if (rest := self._reasoning.beyond(entry.delta)) and self._text.is_over:
                self.onward.add(Reasoning(rest))
        elif isinstance(entry, Made):
            self._add_once(replace(entry, id=self._file_ids.get(entry.id, entry.id)))
        elif isinstance(entry, ToolResult) and entry.id in self._out_of_place:
            self._out_of_place[entry.id].append(entry)
        elif self._text.is_over:
            self._add_after_earlier_text(entry)
        else:
            self._add_amid_earlier_text(entry)

    async def add_file(self, file: FileRef, data: bytes) -> None:
        """A file that the journal names is staged already."""
        if old := next((each for each in self._old_files if each.filename == file.filename), None):
            self._old_files.remove(old)
            self._file_ids[file.id] = old.id
            self._recorder.files.append(replace(file, id=old.id))
        else:
            await self.onward.add_file(file, data)

    async def finish(self, done: Done) -> Done:
        if self._text.has_words_left:
            self._withdraw(self._place._replace(stop=len(self._repeated)))
        return await self.onward.finish(done)

    def _add_text(self, delta: str) -> None:
        rest: str | None = delta
        if not self._text.is_over:
            if (rest := self._text.beyond(delta)) is None:
                self._withdraw(self._place._replace(stop=len(self._repeated)))
            self._repeated.append(delta)
        if rest != "":
            self._last_breaks = 0
            self.onward.add(rest or delta)

    def _add_after_earlier_text(self, entry: Entry) -> None:
        if isinstance(entry, Break | ToolCall):
            for late in itertools.chain(*self._out_of_place.values()):
                self.onward.add(late)
            self._out_of_place.clear()
        if isinstance(entry, Break) and self._last_breaks:
            self._last_breaks -= 1
        else:
            self._add_once(entry)

    def _add_amid_earlier_text(self, entry: Entry) -> None:
        """A call that the journal lacks was made after all its text, so it waits for that message's end."""
        if isinstance(entry, Break) and not self._text.has_words_left:
            self._add_after_earlier_text(entry)
        elif isinstance(entry, Break | MessageKind):
            self._repeated.append(entry)
        elif isinstance(entry, Cited):
            self._repeated.append(entry)
            self._add_once(replace(entry, back=None))
        elif isinstance(entry, ToolCall) and not self._had[_identity(entry)]:
            self._out_of_place[entry.id] = [entry]
            self._repeated.append(Break())
        else:
            self._add_once(entry)

    def _add_once(self, entry: Entry) -> None:
        if (identity := _identity(entry)) and self._had[identity]:
            self._had[identity] -= 1
        else:
            self.onward.add(entry)

    def _mark(self, mark: Mark) -> None:
        if self._text.is_over:
            self._places.pop(mark.name, None)
            self.onward.add(mark)
            return
        here = len(self._repeated)
        is_between_entries = self._text.pass_space()
        self._place = _Place(self._text.position, here, here) if is_between_entries else self._place
        self._places[mark.name] = self._place._replace(stop=here)

    def _take_back(self, entry: TakeBack) -> None:
        if (place := self._places.get(entry.mark)) is None:
            self.onward.add(entry)
        else:
            self._withdraw(place)

    def _withdraw(self, place: _Place) -> None:
        self._text.give_up()
        self.onward.add(Withdrawn(place.position))
        if self._streamed:
            raise AnswerRewritten
        for identity in self._had:
            if isinstance(identity, tuple) and identity[0] is Cited:
                self._had[identity] = 0
        for entry in self._repeated[place.start : place.stop]:
            self.onward.add(entry)

    def _count(self, more: Usage) -> None:
        """Keeps each total at the larger of the two readings', since either may have missed a report."""
        self._new_usage += more
        total = Usage(*map(max, astuple(self._old_usage), astuple(self._new_usage)))
        if total != self._usage:
            self.onward.add(Usage(*map(int.__sub__, astuple(total), astuple(self._usage))))
            self._usage = total


def _identity(entry: Entry) -> Hashable:
    """What an entry shares with its repeat. None if a repeat is harmless, or is known another way."""
    if isinstance(entry, ToolCall | ToolResult | Pause | FunctionCall | Made):
        return type(entry), entry.id
    if isinstance(entry, Cited):
        return Cited, entry.url, entry.title
    return entry if isinstance(entry, Progress) else None
