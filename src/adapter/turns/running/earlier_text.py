"""Follows the text that a journal has, while its engine says it again in pieces of any size."""

from adapter.model.events import Reasoning
from adapter.model.journal import Entry


class EarlierText:
    """A place in the journal's answer. Where the two differ by white space alone, the journal's stands."""

    def __init__(self, entries: list[Entry]) -> None:
        self.position = 0
        """Of the entry that is to be said next."""
        self._entries = entries
        self._end = len(entries)
        self._offset = 0
        self._advance(0)

    @property
    def is_over(self) -> bool:
        return self.position == self._end

    @property
    def has_words_left(self) -> bool:
        self.pass_space()
        return not self.is_over

    def beyond(self, delta: str) -> str | None:
        """What of the delta is past the journal's text, or None if it differs from that."""
        at = 0
        while at < len(delta) and not self.is_over:
            old, offset = self._current, self._offset
            length = min(len(old) - offset, len(delta) - at)
            if not delta.startswith(old[offset : offset + length], at):
                length = next(n for n in range(length) if old[offset + n] != delta[at + n])
            if length:
                at += length
                self._advance(length)
            elif old[offset].isspace():
                self._advance(1)
            elif delta[at].isspace():
                at += 1
            else:
                return None
        return delta[at:]

    def pass_space(self) -> bool:
        """Passes the white space with which a message ends. Returns whether an entry begins here."""
        while not self.is_over and (rest := self._current[self._offset :]).isspace():
            self._advance(len(rest))
        return not self._offset

    def give_up(self) -> None:
        self.position, self._offset = self._end, 0

    @property
    def _current(self) -> str:
        entry = self._entries[self.position]
        return entry if type(entry) is str else ""

    def _advance(self, characters: int) -> None:
        self._offset += characters
        while not self.is_over and self._offset == len(self._current):
            self.position, self._offset = self.position + 1, 0


class EarlierReasoning:
    """A place in the journal's reasoning, of which an engine may keep only some."""

    def __init__(self, entries: list[Entry]) -> None:
        self._text = "".join([entry.delta for entry in entries if type(entry) is Reasoning])
        self._at = 0

    def beyond(self, delta: str) -> str:
        if (found := self._text.find(delta, self._at)) >= 0:
            self._at = found + len(delta)
            return ""
        owed, self._text, self._at = self._text[self._at :], "", 0
        return delta.removeprefix(owed)
