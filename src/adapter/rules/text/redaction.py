"""What one `redact` finds in a text: the matches of its pattern and its detectors, taken together."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from adapter.config.rules import Redact
from adapter.expressions import patterns
from adapter.expressions.prefixes import beginnings
from adapter.model.errors import ConfigError
from adapter.rules.detectors import detector
from adapter.rules.detectors.base import CONTEXT
from adapter.rules.text.edits import Edit, applied
from adapter.rules.text.json_text import is_json, json_edits

CONTEXT_BYTES = 4 * CONTEXT
# No more is redacted on the event loop at once. The worst text takes the detectors 6 µs a character.
BRIEF_CHARACTERS = 4096
# How deep JSON inside the strings of JSON is decoded.
NESTED_JSON = 4
Data = bytes | bytearray


class _Finder(NamedTuple):
    source: str
    pattern: Any
    find: Callable[[str, str], Iterable[tuple[int, int]]] | None
    """A detector's look at what its pattern matched. With none, all of that is a match."""


class _Candidate(NamedTuple):
    start: int
    end: int
    finder: _Finder


class Redaction:
    def __init__(self, settings: Redact) -> None:
        self._replacement = settings.replacement
        detectors = map(detector, dict.fromkeys(settings.detect))
        self._finders = [_Finder(it.stretch, patterns.compiled(it.stretch), it.find) for it in detectors]
        sources = [f"(?:{finder.source})" for finder in self._finders]
        if settings.pattern:
            self._finders.append(_Finder(settings.pattern, _checked(settings.pattern), None))
            sources.append(settings.pattern)  # last, since its flags hold to the end
        self._any = _checked("|".join(sources))

    def text(self, text: str, before: str = "", depth: int = 0) -> str:
        return applied(text, self.edits(text, before, depth))

    def edits(self, text: str, before: str = "", depth: int = 0) -> list[Edit]:
        """The edits for a whole text. JSON stays JSON. Detectors may look for a cue in `before`."""
        data, edits = text.encode(), []
        if first := self._any.search(data):
            edits = self._edits(data, 0, self._candidates(data, first.start()), before)
        if depth == NESTED_JSON or not is_json(text):
            return edits
        return json_edits(
            text, edits, lambda value, at: self.text(value, text[max(at - CONTEXT, 0) : at], depth + 1)
        )

    def settled(self, data: Data, start: int, *, is_over: bool) -> tuple[int, list[Edit]]:
        """How far a growing text is as it will be whatever follows, and the edits from `start` to there.

        The edits count characters from `start`. `CONTEXT_BYTES` before it are looked at.
        """
        size = len(data)
        if is_over:
            return size, self._edits(data, start, self._candidates(data, start))
        if self._beginnings is None:
            return start, []
        any_beginning, open_ends = self._beginnings
        first, end = any_beginning.search(data, start).span()
        if end == size:  # the common case: nothing is whole yet
            return _character_start(data, first), []
        cut, candidates = size, []
        for finder, open_end in zip(self._finders, open_ends, strict=True):
            open_at = open_end.search(data, first).start()
            for match in finder.pattern.finditer(data, first):
                if match.start() >= open_at:
                    break
                candidates.append(_Candidate(match.start(), match.end(), finder))
                if match.end() > open_at:
                    open_at = open_end.search(data, match.end()).start()
            cut = min(cut, _character_start(data, open_at))
        for candidate in sorted(candidates, key=lambda each: -each.start):
            if candidate.start < cut < candidate.end:
                cut = _character_start(data, candidate.start)
        return cut, self._edits(data, start, (each for each in candidates if each.end <= cut))

    @functools.cached_property
    def _beginnings(self) -> tuple[Any, list[Any]] | None:
        """Patterns for where any match may begin, and for each finder's that the text's end cuts short.

        None if RE2 finds them too large. Nothing of a text is then settled before it is over.
        """
        sources = [beginnings(finder.source) for finder in self._finders]
        try:
            return patterns.compiled("|".join(sources)), [patterns.compiled(rf"{it}\z") for it in sources]
        except ValueError:
            return None

    def _candidates(self, data: Data, start: int) -> Iterator[_Candidate]:
        for finder in self._finders:
            for match in finder.pattern.finditer(data, start):
                yield _Candidate(match.start(), match.end(), finder)

    def _edits(self, data: Data, start: int, found: Iterable[_Candidate], before: str = "") -> list[Edit]:
        """Turns candidates into edits. Matches that overlap become one, so that nothing of either stays."""
        edits: list[Edit] = []
        at, characters = start, 0
        for begin, end in sorted(span for each in found for span in _spans(data, each, before)):
            if end <= at:
                continue
            first = edits.pop().start if begin < at else characters + len(data[at:begin].decode())
            at, characters = end, characters + len(data[at:end].decode())
            edits.append(Edit(first, characters, self._replacement))
        return edits


def _spans(data: Data, candidate: _Candidate, before: str) -> Iterable[tuple[int, int]]:
    """The bytes of a candidate that are to be replaced."""
    start, end, finder = candidate
    if finder.find is None:
        if start < end:
            while end < len(data) and data[end] & 0xC0 == 0x80:  # `\C` can match a part of a character
                end += 1
            yield _character_start(data, start), end
        return
    stretch = data[start:end].decode()
    context = before + data[max(start - CONTEXT_BYTES, 0) : start].decode(errors="ignore")
    at = 0
    for first, last in sorted(finder.find(stretch, context[-CONTEXT:])):
        start, at = start + len(stretch[at:first].encode()), first
        yield start, start + len(stretch[first:last].encode())


def _character_start(data: Data, at: int) -> int:
    while at < len(data) and data[at] & 0xC0 == 0x80:
        at -= 1
    return at


def _checked(source: str) -> Any:
    try:
        pattern = patterns.compiled(source)
    except ValueError as error:
        raise ConfigError(f"`pattern` is {error}") from None
    if pattern.search(b""):
        raise ConfigError("`pattern` matches an empty text, so it would match everywhere")
    return pattern
