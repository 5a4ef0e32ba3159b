"""The files and data of a task. They are held to its end, since an artifact may be replaced or sent again."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

import msgspec

from adapter.config.agent import AgentSettings
from adapter.engines.connectors.a2a.dialects import Dialect
from adapter.engines.connectors.a2a.servers import adk
from adapter.engines.connectors.a2a.shapes import Content, File
from adapter.engines.toolkit.inline_files import made_file
from adapter.model.events import Data, MadeFile


@dataclass(slots=True)
class _Held:
    files: dict[str | int, list[File]] = field(default_factory=dict)
    """The pieces of each, by its name or else its place."""
    data: Any = None


class Belongings:
    def __init__(self, settings: AgentSettings, dialect: Dialect, given: dict[str, list[str]]) -> None:
        """`given` is `marks()` of the turn in which the task paused."""
        self._settings = settings
        self._dialect = dialect
        self._given = dict(given)
        self._by_source: dict[str, _Held] = {}

    def append(self, source: str, content: Content) -> None:
        for part in content.parts or ():
            if part.text is not None or adk.is_step(part) or adk.is_thought(part):
                continue
            held = self._by_source.setdefault(source, _Held())
            if part.data is not None:
                held.data = self._dialect.incoming(part.data)
            elif (file := part.any_file) and not file.is_link:
                if "files" not in self._settings.show:
                    file = File(name=file.name, mime_type=file.mime_type)
                held.files.setdefault(file.name or len(held.files), []).append(file)

    def replace(self, source: str, content: Content) -> None:
        self._by_source.pop(source, None)
        self.append(source, content)

    def write(self, source: str, content: Content) -> None:
        """What the agent writes in this turn is its answer, even if the last turn's was the same."""
        self._given.pop(source, None)
        self.replace(source, content)

    def files(self) -> list[MadeFile]:
        """Those that no earlier turn gave, once each."""
        new: dict[str, list[File]] = {}
        for source, held in self._by_source.items():
            given = set(self._given.get(source, ()))
            new |= {mark: pieces for pieces in held.files.values() if (mark := _mark(pieces)) not in given}
        return [self._joined(pieces) for pieces in new.values()]

    def result(self) -> list[Data]:
        """The last data part of this turn, if there is one."""
        for source, held in reversed(self._by_source.items()):
            if held.data is not None and _mark(held.data) not in self._given.get(source, ()):
                return [Data(held.data)]
        return []

    def marks(self) -> dict[str, list[str]]:
        return self._given | {
            source: [*map(_mark, held.files.values()), _mark(held.data)]
            for source, held in self._by_source.items()
        }

    def _joined(self, pieces: list[File]) -> MadeFile:
        made = [
            made_file(self._settings, each.name, each.mime_type, each.uri or each.bytes or "")
            for each in pieces
        ]
        return msgspec.structs.replace(made[0], data=b"".join(each.data for each in made))


def _mark(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16]
