"""The text of one output item. It can come as deltas, by part and whole, and each of these more than once."""

from dataclasses import dataclass, field

from adapter.engines.connectors.openai_style.base import SHORTEST_REPEAT


@dataclass(slots=True)
class _Echo:
    """Text that the next deltas may only be repeating. They wait for as long as they match it."""

    text: str
    already_said: bool
    """It came whole in this very item, so its deltas are merely late."""
    heard: int = 0


@dataclass(slots=True)
class Prose:
    """Each method gives the text that is new."""

    before: str = ""
    """The item before it, which some servers send a second time."""
    pieces: list[str] = field(default_factory=list)
    correction: str | None = None
    """The server's last word on the text, where that differs from its deltas."""
    _size: int = 0
    _part_start: int = 0
    _last_part: str = ""
    _echo: _Echo | None = None

    def __post_init__(self) -> None:
        self._last_part = self.before
        self._echo = _Echo(self.before, already_said=False) if self.before else None

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def size(self) -> int:
        """The text's length, with the deltas that still wait."""
        return self._size + (self._echo.heard if self._echo and not self._echo.already_said else 0)

    def delta(self, text: str) -> str:
        if echo := self._echo:
            if echo.text.startswith(text, echo.heard):
                echo.heard += len(text)
                if echo.already_said and echo.heard == len(echo.text):
                    self._echo = None
                return ""
            text, self._echo = echo.text[: echo.heard] + text, None
        elif len(text) == self._size and text == self.text:
            self._echo = _Echo(text, already_said=False, heard=len(text))
            return ""
        self.correction = None
        return self._say(text)

    def part_done(self, whole: str) -> str:
        said, rest = "".join(self.pieces[self._part_start :]), ""
        if whole.startswith(said):
            rest = self._catch_up(whole[len(said) :] if said or whole != self._last_part else "", whole)
        elif whole and whole != self.text:
            self.correction = "".join(self.pieces[: self._part_start]) + whole
            self._echo = None
        self._part_start, self._last_part = len(self.pieces), whole
        return rest

    def item_done(self, whole: str) -> str:
        said, rest = self.text, ""
        if whole.startswith(said):
            self.correction = None
            rest = self._catch_up(whole[len(said) :] if said or whole != self.before else "", whole)
        elif whole and whole != self._last_part:
            self.correction, self._echo = whole, None
        self._part_start = len(self.pieces)
        return rest

    def unsure(self) -> str:
        """The deltas that still wait when no more can come, unless they were a repeat."""
        echo, self._echo = self._echo, None
        if not echo or echo.already_said or SHORTEST_REPEAT <= echo.heard == len(echo.text):
            return ""
        return self._say(echo.text[: echo.heard])

    def _catch_up(self, rest: str, whole: str) -> str:
        if rest or (whole and not (self._echo and self._echo.already_said)):
            self._echo = _Echo(rest or whole, already_said=True)
        return self._say(rest)

    def _say(self, text: str) -> str:
        if text:
            self.pieces.append(text)
            self._size += len(text)
        return text
