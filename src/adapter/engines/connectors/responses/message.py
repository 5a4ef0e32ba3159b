"""One message of the server's: its text, its kind and its citations, each of which is reported once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from adapter.engines.connectors.openai_style.annotations import citations_in, moved, thought_size
from adapter.engines.connectors.responses.prose import Prose
from adapter.engines.connectors.responses.shapes import SentItem, words
from adapter.model.events import Citation, Event, MessageStart, Phase, Text, WholeText


@dataclass(slots=True)
class SentMessage:
    name: str
    prose: Prose
    id: Any
    index: Any
    think_tags: bool
    announced: bool = False
    done: bool = False
    before_call: bool = False
    item: SentItem | None = None
    """As it was when it was done, if that corrected its text."""
    phase: Phase | None = None
    _refusal: bool = False
    _told: tuple[Phase | None, bool] = (None, False)
    _part_starts: dict[int, int] = field(default_factory=lambda: {0: 0})
    _cited: dict[Citation, None] = field(default_factory=dict)
    _held: list[Citation] = field(default_factory=list)
    """These wait for the text: none has come, or it is not yet known how much of it is a thought."""

    @property
    def sources(self) -> set[tuple[str, str]]:
        return {(citation.url, citation.title) for citation in self._cited}

    def describe(self, item: SentItem) -> None:
        if item.phase in ("commentary", "final_answer"):
            self.phase = item.phase
        if words(item.content):
            self._refusal = item.is_refusal

    def at_part(self, index: Any, *, refusal: bool) -> None:
        """Comes before a part's text. The first part says whether the message is a refusal."""
        if not self.prose.pieces:
            self._refusal = refusal
        if type(index) is int and index not in self._part_starts:
            self._part_starts[index] = self.prose.size

    def more(self, text: str) -> list[Event]:
        return [*self._kind(), Text(text, self.name)] if text else []

    def annotate(self, part: Any, annotations: Any) -> list[Event]:
        start = self._part_starts.get(part, self.prose.size) if type(part) is int else 0
        return self._cite(moved(citation, start) for citation in citations_in(annotations))

    def end(self) -> list[Event]:
        return [*self.cite_held(), WholeText(self.name)]

    def finish(self, item: SentItem) -> list[Event]:
        self.done, text = True, words(item.content)
        self.item = item if text == self.prose.correction else None
        return [*(self._cite(citations_of(item)) if text == self.prose.text else ()), *self.end()]

    def become(self, final: SentItem) -> list[Event]:
        """The events that make it the server's last word."""
        self.describe(final)
        said, text, citations = self.prose.text, words(final.content), list(citations_of(final))
        # Citations count in the text that stands, and a stream keeps the white space that it has shown.
        if said == text or (citations and said.strip() == text.strip()):
            shift = len(said) - len(said.lstrip()) - len(text) + len(text.lstrip())
            return [*self._kind(), *self._cite(moved(each, shift) for each in citations), *self.cite_held()]
        if not text.startswith(said.rstrip()) and said.strip() != text.strip():
            self._cited, self._held = {}, []
        return [*self._kind(), WholeText(self.name, text), *self._cite(citations), *self.cite_held(text)]

    def cite_held(self, text: str | None = None) -> list[Event]:
        held, self._held = self._held, []
        size = thought_size(text or self.prose.text) if held and self.think_tags else 0
        return [moved(citation, -size, self.name) for citation in held]

    def _kind(self) -> list[Event]:
        if self._told == (kind := (self.phase, self._refusal)):
            return []
        self._told = kind
        return [MessageStart(self.name, *kind)]

    def _cite(self, citations: Iterable[Citation]) -> list[Event]:
        new = dict.fromkeys(citation for citation in citations if citation not in self._cited)
        self._cited |= new
        if self.think_tags or not self.prose.pieces:
            self._held += new
            return []
        return [moved(citation, 0, self.name) for citation in new]


def citations_of(item: SentItem) -> Iterator[Citation]:
    """Yields citations that count in the whole message, where the server counts in each part."""
    start = 0
    for part in item.content if isinstance(item.content, list) else ():
        yield from (moved(citation, start) for citation in citations_in(part.annotations))
        start += len(words([part]))
