"""The outlet of a guard. Nothing leaves it that the guard has not passed."""

import functools
from dataclasses import dataclass

from adapter.model.errors import ApiError
from adapter.model.events import Done
from adapter.model.outlet import Outlet, Settled
from adapter.rules.guards.guard import UNAVAILABLE, Guard, Unavailable
from adapter.rules.output.held_text import HeldText, ends_message
from adapter.rules.output.holding import Judging, messages_in, with_joined_reasoning
from adapter.rules.output.review import Review
from adapter.rules.output.words import is_shown, with_words
from adapter.rules.rule import Rule
from adapter.rules.text.edits import Edit, applied, edits_between, shifted
from adapter.rules.text.files import changed_file
from adapter.rules.text.json_text import is_json, json_edits
from adapter.wire.output import BLANK_LINE

Rewrites = dict[str, str]


@dataclass(slots=True)
class Passed:
    """What has passed of one message: as the engine wrote it, and as it has left."""

    written: str = ""
    sent: str = ""

    def edits_for(self, more: str, rewrites: Rewrites) -> list[Edit]:
        """The edits for more of the message, which the guard has seen together with what came before."""
        if not more or (new := rewrites.get(self.written + more)) is None:
            return []
        if new.startswith(self.sent):
            return _edits(more, new[len(self.sent) :])
        # The guard has changed its mind about words that have left.
        edits = shifted(_edits(self.written + more, new), -len(self.written))
        return [edit._replace(start=max(edit.start, 0)) for edit in edits if edit.end > 0]


class Guarding(Judging):
    """Asks once, when the answer is whole."""

    def __init__(self, onward: Outlet, rule: Rule, guard: Guard, review: Review) -> None:
        super().__init__(onward, rule, review)
        self.is_blocked = False
        self.passed = [Passed()]
        self._guard = guard
        self._leaving = HeldText(onward.add)

    async def finish(self, done: Done) -> Done:
        if not self.is_blocked:
            await self.check(len(self.entries), is_last=True)
        if self.is_blocked:
            return await self.reject(after_text=bool(self._leaving.length))
        sent = [message.sent for message in self.passed if message.sent]
        self._guard.has_passed(self.review.draft, [*sent, BLANK_LINE.join(sent)])
        return await self.onward.finish(done)

    async def check(self, count: int, *, is_last: bool = False) -> None:
        """Asks about the first entries, and passes them on unless they are blocked. Raises `ApiError`."""
        batch = with_joined_reasoning(self.entries[:count])
        texts = messages_in(batch)
        messages = [self.passed[-1], *(Passed() for _ in texts[1:])]
        asked = [message.written + text for message, text in zip(messages, texts, strict=True) if text]
        asked += [*self.other_words(batch), *(await self.file_texts() if is_last else ())]
        if (rewrites := await self._ask(asked)) is None:
            self.is_blocked = True
            return
        edits: list[list[Edit]] = [[]] * len(texts)
        if rewrites:
            self.rule.fired(self.review.draft, "output")
            batch, edits = await self.review.aside(self._rewritten, batch, messages, texts, rewrites)
        if is_last:
            await self._pass_files(rewrites)
        del self.entries[:count]
        self._pass(batch, edits)
        for message, text, its_edits in zip(messages, texts, edits, strict=True):
            message.written += text
            message.sent += applied(text, its_edits)
        self.passed[-1:] = messages

    async def _ask(self, texts: list[str]) -> Rewrites | None:
        """None if the guard blocks any of them."""
        try:
            verdicts = await self._guard.on_answer(self.review.draft, texts)
        except Unavailable:
            message = (
                f"The guard of the rule `{self.rule.settings.name}` gave no verdict, so the answer is "
                "withheld. The agent's tools may have run."
            )
            raise ApiError(503, UNAVAILABLE, message) from None
        if any(verdict.blocked for verdict in verdicts.values()):
            return None
        return {old: verdict.text for old, verdict in verdicts.items() if verdict.text is not None}

    def _rewritten(
        self, batch: list[Settled], messages: list[Passed], texts: list[str], rewrites: Rewrites
    ) -> tuple[list[Settled], list[list[Edit]]]:
        """The entries with their other words changed, and the edits for each message."""
        change = functools.partial(_changed, rewrites)
        entries = [with_words(it, change) if is_shown(it, self.review.show) else it for it in batch]
        for old, new in zip(batch, entries, strict=True):
            self.review.note_change(old, new)
        return entries, [
            message.edits_for(text, rewrites) for message, text in zip(messages, texts, strict=True)
        ]

    async def _pass_files(self, rewrites: Rewrites) -> None:
        files, self.files = self.files, []
        for file, data in files:
            if rewrites:
                file, data = await self.review.aside(
                    changed_file, file, data, functools.partial(_changed, rewrites)
                )
            await self.onward.add_file(file, data)

    def _pass(self, batch: list[Settled], edits: list[list[Edit]]) -> None:
        leaving, of_messages = self._leaving, iter(edits)
        due = shifted(next(of_messages), leaving.length)
        for entry in batch:
            leaving.add(entry)
            if ends_message(entry):
                due += shifted(next(of_messages), leaving.length)
        leaving.release(leaving.length, due)


def _changed(rewrites: Rewrites, text: str) -> str:
    new = rewrites.get(text, text)
    return applied(text, _edits(text, new)) if _is_broken(text, new) else new


def _edits(old: str, new: str) -> list[Edit]:
    edits = edits_between(old, new)
    return json_edits(old, edits) if _is_broken(old, new) else edits


def _is_broken(old: str, new: str) -> bool:
    return new is not old and is_json(old) and not is_json(new)
