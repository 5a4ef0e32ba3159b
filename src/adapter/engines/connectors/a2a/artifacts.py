"""A task's artifacts, each as one message of the answer."""

from dataclasses import dataclass, field

from adapter.engines.connectors.a2a.parts import Piece, joined
from adapter.engines.toolkit.loose_json import Json
from adapter.model.events import Event, Text, WholeText

WORKING, CLOSING = "\nworking", "\nclosing"
"""The ids under which the text of statuses counts as an artifact."""


@dataclass(slots=True)
class _Artifact:
    chunks: list[str] = field(default_factory=list)
    last: Piece | None = None
    is_old: bool = False
    """An earlier turn showed all of it."""
    is_echo: bool = False
    """It only says again what the one before it said, and has not been shown."""

    @property
    def text(self) -> str:
        return "".join(self.chunks)


class Artifacts:
    def __init__(self, run: str, earlier: Json) -> None:
        """`run` is unique in the turn. `earlier` is `held()` of the turn in which the task paused."""
        self.any_shown = self.any_words = False
        self.step = ""
        """The agent that writes, where the server names it."""
        self._run = run
        self._by_id = {
            its_id: _Artifact(["\n\n".join(filter(None, map(kinds.get, ("text", "block"))))], is_old=True)
            for its_id, kinds in earlier.items()
        }
        self._newest: str | None = None

    def __contains__(self, its_id: str) -> bool:
        return its_id in self._by_id

    def append(self, its_id: str, more: list[Piece]) -> list[Event]:
        if not more:
            return []
        if its_id not in self._by_id and its_id != WORKING:
            return self.replace(its_id, more)
        artifact = self._by_id.setdefault(its_id, _Artifact())
        return self._grow(its_id, artifact, joined(more, after=artifact.last), more)

    def write(self, its_id: str, whole: list[Piece], *, as_lines: bool) -> list[Event]:
        """What the agent writes in this turn is its answer, even if the last turn's was the same."""
        if its_id in self._by_id and self._by_id[its_id].is_old:
            del self._by_id[its_id]
        return self.replace(its_id, whole, as_lines=as_lines)

    def replace(self, its_id: str, whole: list[Piece], *, as_lines: bool = False) -> list[Event]:
        text = joined(whole)
        if (artifact := self._by_id.get(its_id)) is None:
            if not text:
                return []
            artifact = self._by_id[its_id] = _Artifact([text], whole[-1], is_echo=self.repeats(text))
            if artifact.is_echo:
                return []
            return self._shown(
                its_id, whole, Text(joined(whole, as_lines=as_lines), self._name(its_id), step=self.step)
            )
        old = artifact.text
        if text.strip() == old.strip():
            return []
        if text.startswith(old):  # as a delta, since a `WholeText` would let other artifacts pass this one
            return self._grow(its_id, artifact, text[len(old) :], whole)
        self._by_id[its_id] = _Artifact([text], whole[-1] if whole else None)
        return self._shown(its_id, whole, WholeText(self._name(its_id), joined(whole, as_lines=as_lines)))

    def repeats(self, text: str) -> bool:
        """Whether the text only gives again, in one piece, what was just streamed."""
        if self._newest is None:
            return False
        before = self._by_id[self._newest].text.strip()
        return before.endswith(text.strip()) if self._newest == WORKING else before == text.strip()

    @property
    def newest_text(self) -> str:
        return "" if self._newest is None else self._by_id[self._newest].text

    def end(self, its_id: str) -> list[Event]:
        return [WholeText(self._name(its_id))] if its_id in self._by_id else []

    def end_all(self) -> list[Event]:
        return [event for its_id in self._by_id for event in self.end(its_id)]

    def held(self) -> Json:
        return {its_id: {"text": each.text} for its_id, each in self._by_id.items() if its_id != WORKING}

    def _grow(self, its_id: str, artifact: _Artifact, delta: str, source: list[Piece]) -> list[Event]:
        artifact.chunks.append(delta)
        if artifact.is_echo:
            delta = artifact.text
        artifact.last, artifact.is_old, artifact.is_echo = source[-1], False, False
        return self._shown(its_id, source, Text(delta, self._name(its_id), step=self.step))

    def _shown(self, its_id: str, source: list[Piece], event: Event) -> list[Event]:
        self._newest, self.any_shown = its_id, True
        self.any_words = self.any_words or not all(piece.is_block for piece in source)
        return [event]

    def _name(self, its_id: str) -> str:
        """Statuses have no event that ends their text, so theirs is unnamed and ends at whatever follows."""
        return "" if its_id == WORKING else f"{self._run} {its_id}"
