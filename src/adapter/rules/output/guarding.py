"""The outlet of a guard. Nothing leaves it that the guard has not passed."""

import re

from adapter.model.errors import ApiError
from adapter.model.events import Done, Reasoning
from adapter.model.outlet import Mark, Outlet, Settled, TakeBack
from adapter.rules.guards.guard import UNAVAILABLE, Guard, Unavailable
from adapter.rules.output.errand import Errand
from adapter.rules.output.held_text import GAP, HeldText, ends_message
from adapter.rules.output.holding import Holding, messages_in, with_joined_reasoning
from adapter.rules.output.review import Review
from adapter.rules.output.words import is_shown, with_words
from adapter.rules.rule import Rule
from adapter.rules.text.edits import Edit, applied, edits_between, shifted
from adapter.rules.text.files import changed_file
from adapter.rules.text.json_text import is_json, json_edits

# Each check is of the whole message so far. It waits for so much more, to keep their sum linear.
GROWTH = 1 / 8
_LAST_SENTENCE_END = re.compile(r"(?s).*(?:[.!?][\"')\]*_]{0,3}\s|[\n\u3002\uff01\uff1f])")


class Guarding(Holding):
    """Asks once, when the answer is whole."""

    def __init__(self, onward: Outlet, rule: Rule, guard: Guard, review: Review) -> None:
        super().__init__(onward, rule, review)
        self.is_blocked = False
        self.begun = ""
        """What has passed of the last message, as the engine wrote it."""
        self._guard = guard
        self._leaving = HeldText(onward.add)
        self._passed: list[str] = []  # each message, as the guard last gave it

    async def finish(self, done: Done) -> Done:
        if not self.is_blocked:
            await self.check(len(self.entries), is_last=True)
        if self.is_blocked:
            return await self.reject(after_text=bool(self._leaving.length))
        passed = list(filter(None, self._passed))
        self._guard.has_passed(self.review.draft, [*passed, GAP.join(passed)])
        return await self.onward.finish(done)

    async def check(self, count: int, *, is_last: bool = False) -> None:
        """Asks about the first entries, and passes them on unless they are blocked. Raises `ApiError`."""
        batch = with_joined_reasoning(self.entries[:count])
        first, *later = messages_in(batch)
        messages = [first and self.begun + first, *later]
        others = [*self.other_words(batch), *(await self.file_texts() if is_last else ())]
        try:
            verdicts = await self._guard.on_answer(self.review.draft, [*messages, *others])
        except Unavailable:
            message = (
                f"The guard of the rule `{self.rule.settings.name}` gave no verdict, so the answer is "
                "withheld. The agent's tools may have run."
            )
            raise ApiError(503, UNAVAILABLE, message) from None
        if any(verdict.blocked for verdict in verdicts.values()):
            self.is_blocked = True
            return
        rewritten = {old: verdict.text for old, verdict in verdicts.items() if verdict.text is not None}
        edits = await self.review.aside(_edits, rewritten) if rewritten else {}
        if edits:
            self.rule.fired(self.review.draft, "output")
        if is_last:
            await self._pass_files(edits)
        del self.entries[:count]
        self._pass(batch, messages, edits)

    async def _pass_files(self, edits: dict[str, list[Edit]]) -> None:
        files, self.files = self.files, []
        for file, data in files:
            if edits:
                file, data = await self.review.aside(
                    changed_file, file, data, lambda text: applied(text, edits.get(text, ()))
                )
            await self.onward.add_file(file, data)

    def _pass(self, batch: list[Settled], messages: list[str], edits: dict[str, list[Edit]]) -> None:
        leaving, gone = self._leaving, len(self.begun)
        unsaid = (edit._replace(start=max(edit.start, gone)) for edit in edits.get(messages[0], ()))
        due = shifted([edit for edit in unsaid if edit.end > gone], leaving.length - gone)
        later = iter(messages[1:])
        for entry in batch:
            if edits and is_shown(entry, self.review.show):
                original, entry = entry, with_words(entry, lambda text: applied(text, edits.get(text, ())))
                self.review.note_change(original, entry)
            leaving.add(entry)
            if ends_message(entry):
                due += shifted(edits.get(next(later), ()), leaving.length)
        leaving.release(leaving.length, due)
        now = [applied(text, edits.get(text, ())) for text in messages]
        self._passed[-1:] = [now[0] or "".join(self._passed[-1:]), *now[1:]]
        self.begun = messages[-1] or (self.begun if len(messages) == 1 else "")


class GuardingAsItGrows(Guarding):
    """Also asks whenever sentences have come, and lets those go that pass. One call is out at a time."""

    def __init__(self, onward: Outlet, rule: Rule, guard: Guard, review: Review) -> None:
        super().__init__(onward, rule, guard, review)
        self._errand = Errand(self._check_what_is_due)
        self._due = 0  # how many entries could be judged with no sentence cut short
        self._new_characters = 0
        self._open: dict[type, str] = {}  # how the text and the reasoning end, if in mid-sentence
        self._is_ending = False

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
            self.is_blocked = True
            self._errand.stop()
            if Mark(entry.mark) not in (each for each in self.entries if type(each) is Mark):
                self.onward.add(entry)
        else:
            super().add(entry)
            if ends_message(entry):
                self._open.clear()
            self._may_check()

    async def finish(self, done: Done) -> Done:
        self._is_ending = True
        await self._errand.wait()
        return await super().finish(done)

    def fall_silent(self) -> None:
        self._errand.stop()
        super().fall_silent()

    def break_off(self) -> None:
        self._errand.stop()
        super().break_off()

    def _add_prose(self, kind: type[str] | type[Reasoning], delta: str) -> None:
        before = self._open.pop(kind, "")
        self._new_characters += len(delta)
        ended = _LAST_SENTENCE_END.match(before + delta)
        if (cut := ended.end() - len(before) if ended else 0) > 0:
            self.entries.append(kind(delta[:cut]))
            if self._new_characters >= GROWTH * len(self.begun):
                self._may_check()
            before, delta = "", delta[cut:]
        if delta:
            self.entries.append(kind(delta))
            self._open[kind] = (before + delta)[-4:]

    def _may_check(self) -> None:
        if not (self._open or self.is_blocked) and (self._new_characters or self._has_news()):
            self._due, self._new_characters = len(self.entries), 0
            self._errand.start()

    def _has_news(self) -> bool:
        return bool(self.other_words(self.entries[-1:]))

    async def _check_what_is_due(self) -> None:
        while (count := self._due) and not (self.is_blocked or self._is_ending):
            await self.check(count)
            self._due -= count


def _edits(rewritten: dict[str, str]) -> dict[str, list[Edit]]:
    """What a guard has changed in each text. JSON that it has broken is mended."""
    found = {old: edits_between(old, new) for old, new in rewritten.items()}
    broken = (old for old, new in rewritten.items() if is_json(old) and not is_json(new))
    return found | {old: json_edits(old, found[old]) for old in broken}
