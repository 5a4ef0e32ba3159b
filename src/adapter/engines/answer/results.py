"""What a turn gives besides its text, and shows only if it ends well: JSON, files and the caller's tools."""

import asyncio
import itertools
from base64 import b64encode

import msgspec

from adapter.config.agent import AgentSettings
from adapter.config.limits import Limits
from adapter.engines.answer.file_line import file_line
from adapter.engines.answer.keeper import AnswerKeeper
from adapter.engines.answer.structured import json_answer
from adapter.engines.errors import EngineError
from adapter.model import file_types
from adapter.model.events import Data, Done, FunctionCall, MadeFile, as_text
from adapter.model.ids import new_id
from adapter.model.journal import PIECE_CHARACTERS, Made
from adapter.model.offer import Format, Tool
from adapter.model.outlet import Outlet
from adapter.model.transcript import FileRef
from adapter.schemas.pool import Checkers

# Those that OpenAI's `image_generation_call` can hold. An SVG can run scripts, so it stays a download.
_IMAGES = ("image/png", "image/jpeg", "image/webp")
_PIECE_BYTES = PIECE_CHARACTERS // 4 * 3


class Results:
    def __init__(self, settings: AgentSettings, limits: Limits, answer: AnswerKeeper, outlet: Outlet) -> None:
        self.data: Data | None = None
        self._shows_files = "files" in settings.show
        self._limits = limits
        self._answer = answer
        self._outlet = outlet
        self._calls: dict[str, FunctionCall] = {}
        self._files: list[list[Made]] = []  # the entries of each
        self._hidden_files: list[str] = []

    def call(self, call: FunctionCall, offered: tuple[Tool, ...]) -> None:
        """Notes a call once, though engines repeat it. Only a tool that the caller offered can be run."""
        tool = next((tool for tool in offered if tool.name == call.name), None)
        if tool is None:
            raise EngineError(f"the engine called `{call.name[:128]}`, which the caller has not offered")
        self._calls[call.id] = msgspec.structs.replace(call, namespace=tool.namespace)

    async def file(self, event: MadeFile, room: int) -> int:
        """Stores a file, if the agent shows files. Returns the bytes that it adds to the journal."""
        name, kind = file_types.of_made_file(event.filename, event.media_type)
        if not self._shows_files:
            self._hidden_files.append(name)
            return len(name)
        if len(event.data) > (most := self._limits.attachment_bytes):
            raise EngineError(f"the file {name} is larger than limits.attachment_bytes ({most})")
        if len(self._files) >= (most := self._limits.attachments):
            raise EngineError(f"the agent made more files than limits.attachments ({most})")
        ref = FileRef(new_id(), name, kind, len(event.data), inline=True)
        await self._outlet.add_file(ref, event.data)
        # An image that would leave the text no room is still a file.
        fits = kind in _IMAGES and 2 * len(event.data) < room
        pieces = await asyncio.to_thread(_base64, event.data) if fits and event.data else [""]
        self._files.append([Made(ref.id, name, kind, piece) for piece in pieces])
        return len(name) + sum(map(len, pieces))

    async def show(
        self, done: Done, wanted: Format | None, checkers: Checkers, key: str, *, paused: bool
    ) -> None:
        """Settles the answer's text, and adds the rest to the journal. Raises `InvalidOutput`."""
        answer = self._answer
        answer.close()
        said, message_kind = answer.last_message
        data = None if self.data is None else msgspec.json.encode(self.data.value).decode()
        has_result = not (paused or done.reason or (message_kind.refusal and data is None))
        if wanted and self._calls:
            answer.replace_all("")  # clients parse every message of such a response
        elif wanted and has_result:
            bare = await json_answer(wanted, data or "".join(said), checkers, key)
            if bare is not None:
                answer.replace_all(bare)
                said = [bare]
        if not (any(said) or self._calls or paused):
            lines = [as_text(self.data.value)] if self.data else map(file_line, self._hidden_files)
            answer.say("\n".join(lines))
        answer.finish()
        for entry in (*itertools.chain(*self._files), *(() if done.reason else self._calls.values())):
            answer.add(entry)


def _base64(data: bytes) -> list[str]:
    return [b64encode(data[at : at + _PIECE_BYTES]).decode() for at in range(0, len(data), _PIECE_BYTES)]
