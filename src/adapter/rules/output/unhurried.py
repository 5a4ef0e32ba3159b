"""Moves the redaction of long output to a thread, where it holds up no other stream."""

import time

from adapter.model.events import Done, FunctionCall, Pause, Usage, as_text
from adapter.model.outlet import Outlet, Settled
from adapter.rules.output.errand import Errand
from adapter.rules.output.redacting import Redacting
from adapter.rules.output.review import Review
from adapter.rules.output.words import words_of
from adapter.rules.rule import Rule
from adapter.rules.text.redaction import BRIEF_CHARACTERS, Redaction

ENTRY_CHARACTERS = 4
# After such a gap between two entries, the event loop has seen to other work.
PAUSE_SECONDS = 0.001


class _Valve(Outlet):
    """While it is shut, it keeps what is passed on."""

    kept: list[Settled] | None = None

    def add(self, entry: Settled) -> None:
        if self.kept is None:
            self.onward.add(entry)
        else:
            self.kept.append(entry)

    def shut(self) -> None:
        self.kept = self.kept or []

    def open(self) -> None:
        kept, self.kept = self.kept, None
        for entry in kept or ():
            self.onward.add(entry)


class Unhurried(Outlet):
    """Gives entries to a `Redacting` in their order: at once if that is brief, and else on a thread."""

    def __init__(self, onward: Outlet, rule: Rule, redaction: Redaction, review: Review) -> None:
        self._valve = _Valve(onward)
        self._inner = Redacting(self._valve, rule, redaction, review)
        super().__init__(self._inner)
        self._review = review
        self._done_in_a_row, self._last_done_at = 0, 0.0
        self._waiting: list[Settled | Done] = []
        self._errand = Errand()
        self._is_silent = False

    def add(self, entry: Settled) -> None:
        if type(entry) is Usage:  # it counts however the turn ends
            self._valve.onward.add(entry)
            return
        if time.monotonic() - self._last_done_at > PAUSE_SECONDS:
            self._done_in_a_row = 0
        self._done_in_a_row += (len(entry) if type(entry) is str else _size(entry)) + ENTRY_CHARACTERS
        if self._errand.is_busy or self._done_in_a_row + self._inner.held_characters > BRIEF_CHARACTERS:
            self._put_off(entry)
        else:
            self._inner.add(entry)
            self._last_done_at = time.monotonic()

    async def finish(self, done: Done) -> Done:
        if self._errand.is_busy or self._inner.held_characters > BRIEF_CHARACTERS:
            self._put_off(done)
            await self._errand.wait()
        return await super().finish(done)

    def fall_silent(self) -> None:
        """A thread cannot be stopped, so what it still gives is kept for `break_off`."""
        self._is_silent = self._errand.is_busy
        super().fall_silent()

    async def break_off(self) -> None:
        await self._errand.wait()
        self._valve.open()
        await super().break_off()

    def _put_off(self, entry: Settled | Done) -> None:
        self._errand.check()
        self._waiting.append(entry)
        self._errand.start(self._work_off)

    async def _work_off(self) -> None:
        while batch := self._waiting:
            self._waiting = []
            self._valve.shut()
            await self._review.aside(self._redact, batch)
            if not self._is_silent:
                self._valve.open()

    def _redact(self, entries: list[Settled | Done]) -> None:
        for entry in entries:
            if isinstance(entry, Done):
                self._inner.end_text()
            else:
                self._inner.add(entry)


def _size(entry: Settled) -> int:
    token = as_text(entry.token) if isinstance(entry, Pause | FunctionCall) else ""
    return sum(map(len, words_of(entry))) + len(token)
