"""Any server with OpenAI's Chat Completions API. It keeps nothing, so it gets the whole thread each turn."""

import itertools
from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from adapter.engines.base import Abilities
from adapter.engines.body import Base64
from adapter.engines.finish_reasons import finished
from adapter.engines.link import Link, decode
from adapter.engines.openai_style import (
    END_MARK,
    IMAGE_LINE,
    SHORTEST_REPEAT,
    Json,
    OpenAiStyle,
    OpenAiStyleSettings,
    failure,
    is_own_event,
    is_text,
    quoted,
    unrun,
    usage_of,
)
from adapter.model import events
from adapter.model.errors import ConfigError
from adapter.model.events import Event, arguments_text, as_text
from adapter.model.turn import Attachment, Message, Turn

AUDIO_FORMATS = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}


class _Function(msgspec.Struct, gc=False):
    name: str | None = None
    arguments: Any = None


class _CallPiece(msgspec.Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Delta(msgspec.Struct, gc=False):
    content: str | list[Json] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: Any = None
    tool_calls: list[_CallPiece] | None = None
    function_call: _Function | None = None
    images: Any = None


class _Choice(msgspec.Struct, gc=False):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: Any = None
    error: Any = None


class _Chunk(msgspec.Struct, gc=False):
    """A chunk, a whole completion or an error."""

    choices: list[_Choice] | None = None
    usage: Any = None
    error: Any = None


_CHUNK = msgspec.json.Decoder(_Chunk)


class ChatCompletions(OpenAiStyle[OpenAiStyleSettings]):
    Settings = OpenAiStyleSettings
    path = "/chat/completions"
    needed_fields = frozenset({"model", "messages", "n"})
    optional_fields = frozenset({"stream", "stream_options", "user"})

    def __init__(self, settings: OpenAiStyleSettings) -> None:
        super().__init__(settings)
        if settings.vars:
            raise ConfigError("vars: chat-completions has no field for vars; use `options` or `instructions`")
        reserved = self.own_fields | {"tools", "functions", *settings.options}
        self.abilities = Abilities(
            instructions=True, history=True, files=True, extra_fields=True, reserved_fields=reserved
        )

    async def run(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        messages = [{"role": "system", "content": turn.instructions}] if turn.instructions else []
        thread = (*turn.history, Message("", "user", turn.prompt, turn.attachments))
        # Many chat templates demand that roles alternate, and a cancelled turn may have no answer.
        for role, run in itertools.groupby(thread, lambda message: message.role):
            messages.append({"role": role, "content": await _content(list(run))})
        stream_options = None if "stream" in self.settings.omit else {"include_usage": True}
        body = self.body(turn, messages=messages, stream_options=stream_options)
        reader = _Reader()
        async with link.open("POST", self.url(), json=body) as reply:
            marked_end = reply.framing is None
            if reply.framing is None:
                for event in reader.read("", await reply.read()):
                    yield event
            else:
                async for name, data in reply.frames(reply.framing, only_json=True):
                    if marked_end := data.strip() == END_MARK:
                        break
                    for event in reader.read(name, data):
                        yield event
            for event in reader.end(marked_end):
                yield event


@dataclass(slots=True)
class _Call:
    id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)


class _Reader:
    def __init__(self) -> None:
        self._answered = False
        self._last: events.Done | events.Failure | None = None
        self._wants_tools = False
        self._usage: Any = None
        self._said: list[str] = []
        self._whole = ""
        self._has_image = self._ran_calls = False
        self._calls: dict[int | str | None, _Call] = {}
        self._call_count = 0

    def read(self, name: str, data: bytes) -> Iterator[Event]:
        if name and is_own_event(name, data):
            return
        chunk = decode(data, _CHUNK)
        if chunk.error or "error" in name or (not chunk.choices and _is_error(decode(data))):
            yield failure(chunk.error or decode(data))
            return
        # It is a running total where it comes more than once. Some servers end with zeros.
        if chunk.usage and (not self._usage or not self._last or usage_of(chunk.usage)):
            self._usage = chunk.usage
        for choice in (chunk.choices or ())[:1]:
            self._answered = True
            if choice.delta:
                yield from self._delta(choice.delta, late=bool(choice.finish_reason or self._last))
            if choice.message:
                yield from self._message(choice.message, choice)
            if choice.error:
                self._last = failure(choice.error)
            elif choice.finish_reason and self._last in (None, events.Done()):  # proxies add a `stop`
                self._last = finished(choice.finish_reason)
                self._wants_tools = choice.finish_reason in ("tool_calls", "function_call")

    def end(self, marked: bool) -> Iterator[Event]:
        """Gives no last event if nothing shows that the answer is whole."""
        if usage := usage_of(self._usage):
            yield usage
        last = self._last or (events.Done() if marked and self._answered else None)
        if last == events.Done() and (self._calls or (self._wants_tools and not self._said)):
            yield unrun([call.name for call in self._calls.values()])
        elif isinstance(last, events.Done):
            if self._whole and self._whole != "".join(self._said) and not self._ran_calls:
                yield events.WholeText("", self._whole)
            if self._has_image:
                yield events.WholeText("image", IMAGE_LINE)
            yield last
        elif last:
            yield last

    def _message(self, message: _Delta, choice: _Choice) -> Iterator[Event]:
        """A whole message is all of the answer. Beside a delta it can be a copy, or the text so far."""
        if not (self._said or self._calls or choice.delta):
            yield from self._delta(message, late=False)
            return
        text = _joined(message.content) or message.refusal or ""
        if not choice.delta or (choice.finish_reason and text != choice.delta.content):
            self._whole = text

    def _delta(self, delta: _Delta, *, late: bool) -> Iterator[Event]:
        """`late` says that it comes with the finish reason or after it, where some servers repeat it all."""
        if (reasoning := delta.reasoning_content or delta.reasoning) and isinstance(reasoning, str):
            yield events.Reasoning(reasoning)
        text = delta.content or delta.refusal
        if isinstance(text, list):
            if thinking := "".join(_joined(part.get("thinking")) for part in text):
                yield events.Reasoning(thinking)
            self._has_image |= any(part.get("type") == "image_url" for part in text)
            text = _joined(text)
        if text and not (late and self._is_repeat(text)):
            if self._calls and not text.isspace():  # the server goes on, so it ran them itself
                for call in self._calls.values():
                    yield events.ToolCall(call.id, call.name, arguments_text("".join(call.pieces)))
                self._calls.clear()
                self._last, self._ran_calls = None, True
            self._said.append(text)
            self._whole = ""
            yield events.Text(text)
        for piece in delta.tool_calls or ():
            self._collect(piece)
        if delta.function_call and delta.function_call.name:
            self._collect(_CallPiece(function=delta.function_call))
        if delta.images:
            self._has_image = True

    def _is_repeat(self, text: str) -> bool:
        said = self._said
        fits = len(said) > 1 and len(text) >= max(SHORTEST_REPEAT, len(said)) and text.startswith(said[0])
        return fits and text == "".join(said)

    def _collect(self, piece: _CallPiece) -> None:
        key = piece.id if piece.index is None else piece.index
        if key not in self._calls:
            self._call_count += 1
            self._calls[key] = _Call(piece.id or f"call_{self._call_count}")
        if function := piece.function:
            self._calls[key].name = function.name or self._calls[key].name
            self._calls[key].pieces.append(as_text(function.arguments or ""))


def _is_error(sent: Json) -> bool:
    """For what has neither `choices` nor `error`."""
    status = sent.get("code") or sent.get("status") or sent.get("status_code")
    refused = bool(sent.get("message")) and events.token_count(status) >= 400
    return refused or "error" in (sent.get("object"), sent.get("type")) or sent.keys() == {"detail"}


def _joined(parts: str | list[Json] | None) -> str:
    if isinstance(parts, list):
        return "".join(part.get("text") or "" for part in parts)
    return parts or ""


async def _content(messages: list[Message]) -> Any:
    """One string where that is enough, since many model servers take nothing else."""
    texts: list[str] = []
    for message in messages:
        texts += [message.text, *[await quoted(file) for file in message.attachments if is_text(file)]]
    text = "\n\n".join(filter(None, texts))
    parts = [_part(file) for message in messages for file in message.attachments if not is_text(file)]
    if not parts:
        return text
    return [{"type": "text", "text": text}, *parts] if text else parts


def _part(file: Attachment) -> Json:
    if file.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": Base64(file, data_url=True)}}
    if file.media_type in AUDIO_FORMATS:
        audio = {"data": Base64(file), "format": AUDIO_FORMATS[file.media_type]}
        return {"type": "input_audio", "input_audio": audio}
    return {"type": "file", "file": {"filename": file.filename, "file_data": Base64(file, data_url=True)}}
