"""What a turn's rules give besides text. Snapshots and polls repeat themselves, so each comes out once."""

import hashlib
from dataclasses import dataclass
from typing import Any

import msgspec

from adapter.config.agent import AgentSettings
from adapter.engines.toolkit.inline_files import made_file
from adapter.expressions.template import text_of
from adapter.model import events
from adapter.model.events import Event, arguments_text, as_text


@dataclass(frozen=True, slots=True)
class Download:
    """A file that is still in the engine. `ref` is what the mapping's `[download]` needs to find it."""

    name: str
    media_type: str
    ref: Any


class BeyondText:
    """Each public method is the rule action of that name."""

    def __init__(self, settings: AgentSettings) -> None:
        self.ready: list[Event] = []
        self.downloads: list[Download] = []
        self._settings = settings
        self._latest: dict[tuple[str, str], Event] = {}
        self._seen: set[bytes] = set()

    def function_call(self, id: Any, name: Any, arguments: Any = None) -> None:
        if self._settings.client_tools:
            call = events.FunctionCall(as_text(id), as_text(name), arguments_text(arguments))
            self._if_changed(call, call.id)

    def data(self, value: Any) -> None:
        self._if_changed(events.Data(value))

    def progress(self, value: Any) -> None:
        """Unless it is shown, a step's start must not count as a sign that the engine took the history."""
        if "progress" in self._settings.show and (text := as_text(value)):
            self._if_changed(events.Progress(text))

    def citation(
        self, *, retrieved: bool, url: Any = None, title: Any = None, start: Any = None, end: Any = None
    ) -> None:
        cited = events.Citation(text_of(url), text_of(title), _place(start), _place(end), retrieved=retrieved)
        if (cited.url or cited.title) and self._is_new(cited):
            self.ready.append(cited)

    def file(
        self,
        id: Any = None,
        name: Any = None,
        media_type: Any = None,
        base64: Any = None,
        text: Any = None,
        ref: Any = None,
    ) -> None:
        if not self._is_new([name, base64, text, ref] if id is None else [id]):
            return
        name, media_type = text_of(name), text_of(media_type)
        if base64 is not None:
            self.ready.append(made_file(self._settings, name, media_type, as_text(base64)))
        elif "files" not in self._settings.show:
            self.ready.append(events.MadeFile(name, media_type, b""))
        elif text is not None:
            self.ready.append(events.MadeFile(name, media_type, as_text(text).encode()))
        else:
            self.downloads.append(Download(name, media_type, ref))

    def _if_changed(self, event: Event, id: str = "") -> None:
        if self._latest.get(key := (type(event).__name__, id)) != event:
            self._latest[key] = event
            self.ready.append(event)

    def _is_new(self, value: Any) -> bool:
        """Whether a value has not come before. Only a digest is kept, since it can be a whole file."""
        digest = hashlib.sha256(msgspec.json.encode(value)).digest()
        new = digest not in self._seen
        self._seen.add(digest)
        return new


def _place(offset: Any) -> int | None:
    is_count = type(offset) in (int, float) and 0 <= offset < 2**53
    return int(offset) if is_count else None
