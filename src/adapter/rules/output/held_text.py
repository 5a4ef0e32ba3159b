"""Entries that wait, and that leave with their text edited and their citations moved to match."""

import bisect
from collections import deque
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from adapter.model.events import Break, ToolCall
from adapter.model.journal import Cited
from adapter.model.outlet import Mark, Settled, TakeBack
from adapter.rules.text.edits import Edit
from adapter.wire.output import BLANK_LINE

JOINED_CHARACTERS = 16 * 1024


def ends_message(entry: Settled) -> bool:
    return type(entry) is Break or type(entry) is ToolCall


class _Moves:
    """Where each edit was in the engine's text, and where it is in the text that has left."""

    def __init__(self) -> None:
        self.read = self.written = 0
        self.made: list[tuple[int, int, int, int]] = []

    def replaced(self, old: int, new: int, *, goes_on: bool) -> None:
        start, _, new_start, _ = self.made.pop() if goes_on and self.made else (self.read, 0, self.written, 0)
        self.read += old
        self.written += new
        self.made.append((start, self.read, new_start, self.written))

    def follow(self, cited: Cited) -> Cited:
        """A span that begins or ends inside a match takes in the whole of its replacement."""
        if cited.back is None or not self.made:
            return cited
        end = self._place(old_end := self.read - cited.back, is_end=True)
        start = min(self._place(old_end - cited.length, is_end=False), end)
        return replace(cited, back=self.written - end, length=end - start if cited.length else 0)

    def _place(self, at: int, *, is_end: bool) -> int:
        if not (before := bisect.bisect_left(self.made, (at + (not is_end),))):
            return at
        _, end, new_start, new_end = self.made[before - 1]
        if at >= end:
            return new_end + at - end
        return new_end if is_end else new_start


class HeldText:
    """Keeps entries in order. Offsets count all its text so far, and the blank lines between messages."""

    def __init__(self, pass_on: Callable[[Settled], None]) -> None:
        self.length = 0
        self.released = 0
        self._pass_on = pass_on
        self._queue: deque[tuple[Settled, int]] = deque()  # each with its length
        self._edits: deque[Edit] = deque()
        self._is_replacing = False  # the first edit's text has left, and what it replaces goes on
        self._has_words = False  # since the last gap
        self._moves = _Moves()
        self._marks: dict[int, tuple[int, int, int]] = {}

    def add(self, entry: Settled) -> str:
        """Returns what the entry adds to the text."""
        if type(entry) is str:
            text, self._has_words = entry, True
        elif self._has_words and ends_message(entry):
            text, self._has_words = BLANK_LINE, False
        else:
            text = ""
        self._queue.append((entry, len(text)))
        self.length += len(text)
        return text

    def release(self, until: int, edits: Iterable[Edit] = ()) -> None:
        """Passes on the text before an offset, and the entries that stand in it or right after it."""
        self._edits += edits
        queue, joined = self._queue, ""
        while queue:
            entry, length = queue[0]
            if type(entry) is not str:
                queue.popleft()
                joined = self._say(joined)
                self.released += length
                self._pass(entry)
            elif (count := min(length, until - self.released)) > 0:
                queue.popleft()
                if count < length:
                    queue.appendleft((entry[count:], length - count))
                joined += self._edited(entry[:count])
                if len(joined) >= JOINED_CHARACTERS:
                    joined = self._say(joined)
            else:
                break
        self._say(joined)

    def take_back(self, taken: TakeBack) -> tuple[list[Settled], bool]:
        """Drops the text since a mark. Returns the other entries since then, and whether any of it has left.

        They are to be added again. If text has left, so is the `TakeBack`.
        """
        others: list[Settled] = []
        while self._queue and not (type(last := self._queue[-1][0]) is Mark and last.name == taken.mark):
            entry, length = self._queue.pop()
            self.length -= length
            if type(entry) is not str and type(entry) is not Cited:
                others.append(entry)
        self._has_words = bool(self._queue)
        if not self._queue:
            self._edits.clear()
            self._is_replacing = False
        return others[::-1], not self._queue

    def release_all_but_text(self) -> None:
        while self._queue:
            if type(entry := self._queue.popleft()[0]) is not str and type(entry) is not Cited:
                self._pass(entry)

    def _say(self, text: str) -> str:
        if text:
            self._pass_on(text)
        return ""

    def _pass(self, entry: Settled) -> None:
        moves = self._moves
        if type(entry) is Cited:
            entry = moves.follow(entry)
        elif type(entry) is Mark:
            self._marks[entry.name] = moves.read, moves.written, len(moves.made)
        elif type(entry) is TakeBack:
            moves.read, moves.written, count = self._marks[entry.mark]
            del moves.made[count:]
        self._pass_on(entry)

    def _edited(self, text: str) -> str:
        moves, edits, begin = self._moves, self._edits, self.released
        self.released = stop = begin + len(text)
        pieces, at = list[str](), begin
        while edits and (edit := edits[0]).start < stop:
            if edit.end > begin:  # else the last of it lay in a gap
                start, end = max(edit.start, begin), min(edit.end, stop)
                new = "" if self._is_replacing else edit.text
                pieces += (text[at - begin : start - begin], new)
                moves.read += start - at
                moves.written += start - at
                moves.replaced(end - start, len(new), goes_on=self._is_replacing)
                at = end
            self._is_replacing = edit.end > stop
            if self._is_replacing:
                break
            edits.popleft()
        moves.read += stop - at
        moves.written += stop - at
        return "".join([*pieces, text[at - begin :]]) if pieces else text
