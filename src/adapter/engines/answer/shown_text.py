"""Compares what an engine says now with what was shown before it changed its mind."""

import re

_SPACE = re.compile(r"\s*")


class ShownText:
    """Text that is in the journal, and that the engine must say again for it to stand.

    White space around a message does not count, since engines trim it.
    """

    def __init__(self, text: str, start: int, first_message: int) -> None:
        self.start = start
        """The mark before it."""
        self.first_message = first_message
        self.text = text
        self._end = len(text.rstrip())
        self._matched = 0
        self._between_messages = True

    @property
    def stands(self) -> bool:
        return self._matched >= self._end

    def next_message(self) -> None:
        self._between_messages = True

    def beyond(self, delta: str) -> str | None:
        """What of the delta has not been shown, or None if it differs from what has."""
        if self._between_messages and not self.stands:
            if not (delta := delta.lstrip()):
                return ""
            self._between_messages = False
            if gap := _SPACE.match(self.text, self._matched):
                self._matched = gap.end()
        owed = self.text[self._matched : min(self._matched + len(delta), self._end)]
        if not delta.startswith(owed):
            return None
        at, rest = self._matched + len(owed), delta[len(owed) :]
        space = self.text[at : at + len(rest)]
        trailing = len(space) if rest.startswith(space) else 0
        self._matched = at + trailing
        return rest[trailing:]
