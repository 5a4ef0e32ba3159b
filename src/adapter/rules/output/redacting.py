"""The outlets of `redact`. They hold back only what could still become a match."""

from typing import Any

from msgspec.structs import replace

from adapter.model.events import Done, FunctionCall, Pause, Progress, Reasoning, ToolCall, as_text
from adapter.model.journal import Withheld
from adapter.model.outlet import Outlet, Settled, TakeBack
from adapter.model.transcript import FileRef
from adapter.rules.output.held_text import HeldText, ends_message
from adapter.rules.output.review import Review
from adapter.rules.output.words import is_shown, with_words
from adapter.rules.rule import Rule
from adapter.rules.text.edits import Edit
from adapter.rules.text.files import changed_file
from adapter.rules.text.redaction import BRIEF_CHARACTERS, Redaction
from adapter.rules.text.scanner import Scanner
from adapter.rules.text.values import with_values

# Reasoning counts as over once so much text has followed it. Until then its last word may yet grow.
REASONING_ENDS_AFTER = 32


class Redacting(Outlet):
    """Redacts the answer's text as it grows, and every other entry and file as it comes."""

    def __init__(self, onward: Outlet, rule: Rule, redaction: Redaction, review: Review) -> None:
        super().__init__(onward)
        self._rule, self._redaction, self._review = rule, redaction, review
        self._held = HeldText(onward.add)
        self._scanner = Scanner(redaction)
        self._settled_thoughts: list[Any] = []
        self._thoughts = HeldText(self._settled_thoughts.append)
        self._thought_scanner: Scanner | None = None
        self._after_thought: list[Settled] = []  # they would overtake its last word
        self._text_after_thought = 0
        self._is_over = False

    @property
    def held_characters(self) -> int:
        return self._held.length - self._held.released + self._thoughts.length - self._thoughts.released

    def add(self, entry: Settled) -> None:
        if self._is_over:  # any text is now an earlier rule's message
            self.onward.add(self._redacted(entry))
        elif type(entry) is str and not self._thought_scanner:
            self._add(entry)
        elif isinstance(entry, Reasoning):
            self._think(entry.delta)
        elif isinstance(entry, Withheld):
            self._drop_text()
            self.onward.add(entry)
        elif isinstance(entry, Progress):  # its place in the text does not matter
            self.onward.add(self._redacted(entry))
        else:
            self._add_after_thought(self._redacted(entry))

    async def add_file(self, file: FileRef, data: bytes) -> None:
        new, new_data = await self._review.aside(changed_file, file, data, self._redaction.text)
        if new is not file:
            self._fired()
        await self.onward.add_file(new, new_data)

    def end_text(self) -> None:
        """Passes on all that is held, since no more will come."""
        if not self._is_over:
            self._end_thought()
            self._release(self._scanner.end())

    async def finish(self, done: Done) -> Done:
        self.end_text()
        return await self.onward.finish(done)

    async def memo_to_store(self, value: Any) -> Any:
        is_long = len(as_text(value)) > BRIEF_CHARACTERS
        hidden = await self._review.aside(self._hidden, value) if is_long else self._hidden(value)
        return await self.onward.memo_to_store(hidden)

    async def break_off(self) -> None:
        self._drop_text()
        await self.onward.break_off()

    def without_matches(self, text: str) -> str:
        return self.onward.without_matches(self._redaction.text(text))

    def _redacted(self, entry: Settled) -> Settled:
        new: Settled = with_words(entry, self._redaction.text)
        if isinstance(new, ToolCall) and isinstance(entry, ToolCall) and new.name != entry.name:
            # Models refuse a history in which a tool has an odd name, so a hidden call keeps its own.
            new = new if is_shown(new, self._review.show) else replace(new, name=entry.name)
        if new != entry:
            self._fired()
        if isinstance(new, Pause | FunctionCall) and (token := self._hidden(new.token)) != new.token:
            new = replace(new, token=token)
        self._review.note_change(entry, new)
        return new

    def _hidden(self, value: Any) -> Any:
        """For what only the store and the engine see."""
        return with_values(value, self._redaction.text, keeps_types=True)

    def _drop_text(self) -> None:
        for entry in self._after_thought:
            self._held.add(entry)
        self._held.release_all_but_text()
        self._is_over, self._after_thought = True, []

    def _fired(self) -> None:
        self._rule.fired(self._review.draft, "output")

    def _add(self, entry: Settled) -> None:
        if type(entry) is str:
            self._release(self._scanner.add(self._held.add(entry)))
        elif isinstance(entry, TakeBack):
            self._take_back(entry)
        else:
            gap = self._held.add(entry)
            self._release(self._scanner.end_message(gap) if gap else [])

    def _release(self, edits: list[Edit]) -> None:
        if edits:
            self._fired()
        self._held.release(self._scanner.settled, edits)

    def _take_back(self, taken: TakeBack) -> None:
        others, has_left = self._held.take_back(taken)
        if has_left:
            self._scanner = Scanner(self._redaction, self._held.length)
        else:
            self._scanner.forget_from(self._held.length)
        for entry in others:
            self._add(entry)
        if has_left:
            self._held.add(taken)
            self._release([])

    def _think(self, delta: str) -> None:
        scanner = self._thought_scanner = self._thought_scanner or Scanner(
            self._redaction, self._thoughts.length
        )
        self._text_after_thought = 0
        self._release_thought(scanner, scanner.add(self._thoughts.add(delta)))

    def _add_after_thought(self, entry: Settled) -> None:
        if ends_message(entry) or isinstance(entry, TakeBack):
            self._end_thought()
        if not (self._thought_scanner and "reasoning" in self._review.show):
            self._add(entry)
            return
        self._after_thought.append(entry)
        self._text_after_thought += len(entry) if type(entry) is str else 0
        if (
            self._text_after_thought >= REASONING_ENDS_AFTER
            or self._thoughts.released == self._thoughts.length
        ):
            self._end_thought()

    def _end_thought(self) -> None:
        if scanner := self._thought_scanner:
            self._thought_scanner = None
            self._release_thought(scanner, scanner.end())
            waited, self._after_thought = self._after_thought, []
            for entry in waited:
                self._add(entry)

    def _release_thought(self, scanner: Scanner, edits: list[Edit]) -> None:
        if edits:
            self._fired()
        self._thoughts.release(scanner.settled, edits)
        for delta in self._settled_thoughts:
            self._add(Reasoning(delta))
        self._settled_thoughts.clear()
