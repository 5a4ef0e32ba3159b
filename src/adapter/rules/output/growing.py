"""The outlet of a guard that checks a streamed answer as it grows."""

import re

from adapter.model.events import Done, Reasoning
from adapter.model.journal import Made
from adapter.model.outlet import Mark, Outlet, Settled, TakeBack
from adapter.rules.guards.guard import Guard
from adapter.rules.output.errand import Errand
from adapter.rules.output.guarding import Guarding
from adapter.rules.output.held_text import ends_message
from adapter.rules.output.review import Review
from adapter.rules.rule import Rule

# Each check is of the whole message so far. It waits for so much more, to keep their sum linear.
GROWTH = 1 / 8
_LAST_SENTENCE_END = re.compile(r"(?s)\A.*(?:[.!?][\"')\]*_]{0,3}\s|[\n\u3002\uff01\uff1f])")


class GuardingAsItGrows(Guarding):
    """Asks whenever sentences have come, and lets those go that pass. One call is out at a time."""

    def __init__(self, onward: Outlet, rule: Rule, guard: Guard, review: Review) -> None:
        super().__init__(onward, rule, guard, review)
        self._errand = Errand()
        self._due = 0  # how many entries could be judged with no sentence cut short
        self._new_characters = 0
        self._open: dict[type, str] = {}  # how the text and the reasoning end, if in mid-sentence
        self._is_ending = False  # what is left waits for the last check

    @property
    def holds_all(self) -> bool:
        return False

    def add(self, entry: Settled) -> None:
        self._errand.check()
        if type(entry) is str:
            self._open.pop(Reasoning, None)
            self._add_prose(str, entry)
        elif type(entry) is Reasoning and "reasoning" in self.review.show:
            self._add_prose(Reasoning, entry.delta)
        elif type(entry) is TakeBack:  # which fails a stream
            self._stop()
            if not any(type(held) is Mark and held.name == entry.mark for held in self.entries):
                self.onward.add(entry)
        else:
            super().add(entry)
            self._is_ending |= type(entry) is Made  # its name is judged with its file
            if ends_message(entry):
                self._open.clear()
            if self._new_characters or self.other_words([entry]):
                self._may_check()

    async def finish(self, done: Done) -> Done:
        self._is_ending = True
        await self._errand.wait()
        return await super().finish(done)

    def fall_silent(self) -> None:
        self._errand.stop()
        super().fall_silent()

    async def break_off(self) -> None:
        self._stop()
        await super().break_off()

    def _stop(self) -> None:
        self._is_ending = True
        self._errand.stop()

    def _add_prose(self, kind: type[str] | type[Reasoning], delta: str) -> None:
        before = self._open.pop(kind, "")
        self._new_characters += len(delta)
        ended = _LAST_SENTENCE_END.match(before + delta)
        if (cut := ended.end() - len(before) if ended else 0) > 0:
            self.entries.append(kind(delta[:cut]))
            if self._new_characters >= GROWTH * len(self.passed[-1].written):
                self._may_check()
            before, delta = "", delta[cut:]
        if delta:
            self.entries.append(kind(delta))
            self._open[kind] = (before + delta)[-4:]

    def _may_check(self) -> None:
        if not (self._open or self.is_blocked or self._is_ending):
            self._due, self._new_characters = len(self.entries), 0
            self._errand.start(self._check_what_is_due)

    async def _check_what_is_due(self) -> None:
        while (count := self._due) and not (self.is_blocked or self._is_ending):
            await self.check(count)
            self._due -= count
