"""Moves the redaction of long output to a thread, where it holds up no other stream."""

import functools
import time
from collections.abc import Callable

from adapter.model.events import Done, Usage
from adapter.model.outlet import Outlet, Settled
from adapter.rules.output.errand import Errand
from adapter.rules.output.redacting import Redacting
from adapter.rules.output.review import Review
from adapter.rules.output.words import calls_alone, words_of
from adapter.rules.rule import Rule
from adapter.rules.text.redaction import BRIEF_CHARACTERS, Redaction

ENTRY_CHARACTERS = 4
# After such a gap between two entries, the event loop has seen to other work.
PAUSE_SECONDS = 0.001


class _Valve(Outlet):
    """Catches what is passed on from a thread."""

    caught: list[Settled] | None = None

    def add(self, entry: Settled) -> None:
        if self.caught is None:
            self.onward.add(entry)
        else:
            self.caught.append(entry)


class Unhurried(Outlet):
    def __init__(self, onward: Outlet, rule: Rule, redaction: Redaction, review: Review) -> None:
        self._valve = _Valve(onward)
        self._inner = Redacting(self._valve, rule, redaction, review)
        super().__init__(self._inner)
        self._review = review
        self._done_in_a_row, self._last_done_at = 0, 0.0
        self._waiting: list[Settled] = []
        self._errand = Errand(self._work_off)

    def add(self, entry: Settled) -> None:
        if type(entry) is Usage:  # it counts however the turn ends
            self._valve.onward.add(entry)
            return
        size = len(entry) if type(entry) is str else sum(map(len, words_of(entry)))
        if time.monotonic() - self._last_done_at > PAUSE_SECONDS:
            self._done_in_a_row = 0
        self._done_in_a_row += size + ENTRY_CHARACTERS
        if self._errand.is_busy or self._done_in_a_row + self._inner.held_characters > BRIEF_CHARACTERS:
            self._errand.check()
            self._waiting.append(entry)
            self._errand.start()
        else:
            self._inner.add(entry)
            self._last_done_at = time.monotonic()

    async def finish(self, done: Done) -> Done:
        await self._errand.wait()
        if self._inner.held_characters > BRIEF_CHARACTERS:
            self._errand.is_busy = True
            await self._on_a_thread(self._inner.end_text)
            self._errand.is_busy = False
        return await super().finish(done)

    def fall_silent(self) -> None:
        self._errand.stop()
        self._valve.fall_silent()

    def break_off(self) -> None:
        if not self._errand.is_busy:
            super().break_off()
            return
        self._errand.stop()
        for entry in calls_alone(self._waiting, with_words=False):
            self._valve.onward.add(entry)
        self._valve.break_off()

    async def _work_off(self) -> None:
        while batch := self._waiting[:]:
            await self._on_a_thread(functools.partial(self._add_all, batch))
            del self._waiting[: len(batch)]

    def _add_all(self, entries: list[Settled]) -> None:
        for entry in entries:
            self._inner.add(entry)

    async def _on_a_thread(self, work: Callable[[], object]) -> None:
        """If this is cancelled the valve stays shut, since the thread goes on."""
        caught = self._valve.caught = []
        await self._review.aside(work)
        self._valve.caught = None
        for entry in caught:
            self._valve.add(entry)
