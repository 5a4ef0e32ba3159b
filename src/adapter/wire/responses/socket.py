"""The Responses API's messages on a WebSocket. The events are the stream's own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import msgspec
from msgspec import Raw, Struct
from msgspec.json import encode

from adapter.model.errors import ApiError
from adapter.model.ids import parse_uuid
from adapter.model.journal import End, Header
from adapter.model.pieces import json_pieces
from adapter.wire.errors import error_object, may_be_repeated, stream_error, turn_error
from adapter.wire.frames import on_one_line
from adapter.wire.responses.front import ResponsesFront
from adapter.wire.responses.stream import ResponseStream
from adapter.wire.shapes import ErrorObject

_STREAM_ID = re.compile(r"[A-Za-z0-9_.-]{1,256}")
_SHORT_BYTES = 2048
_NULL = Raw(b"null")


class _Fields(Struct):
    """What the socket itself reads of a message. Nothing is built, however large they are."""

    type: Raw = _NULL
    stream_id: Raw = _NULL
    previous_response_id: Raw = _NULL
    store: Raw = _NULL
    input: Raw = _NULL


class Steer(Struct):
    previous_response_id: Raw
    input: Raw


@dataclass(frozen=True, slots=True)
class Envelope:
    """What must be known of a client's message before its turn comes, and even if it is refused."""

    stream_id: str | None = None
    previous_id: str | None = None
    is_unstored: bool = False
    steer: Steer | None = None
    fault: ApiError | None = None

    @classmethod
    def of(cls, message: bytearray) -> Self:
        try:
            fields = msgspec.json.decode(message, type=_Fields)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            cause = f"A message must be one JSON object, in UTF-8: {error}."
            return cls(fault=ApiError(400, "invalid_json", cause))
        kind, stream_id, previous = map(
            _short_text, (fields.type, fields.stream_id, fields.previous_response_id)
        )
        previous_id = parse_uuid(previous or "", "resp_", "chatcmpl-")
        if kind == "response.steer":
            return cls(previous_id=previous_id, steer=Steer(fields.previous_response_id, fields.input))
        if fields.stream_id != _NULL and not (stream_id and _STREAM_ID.fullmatch(stream_id)):
            cause = "`stream_id` must be 1 to 256 letters, digits, `_`, `.` or `-`."
            return cls(fault=ApiError(400, "invalid_stream_id", cause, "stream_id"))
        if kind != "response.create":
            cause = "`type` must be `response.create`. To stop a turn, POST /responses/{id}/cancel."
            return cls(stream_id, fault=ApiError(400, "invalid_value", cause, "type"))
        return cls(stream_id, previous_id, fields.store == Raw(b"false"))


def _short_text(raw: Raw) -> str | None:
    try:
        return msgspec.json.decode(raw, type=str) if len(raw) <= _SHORT_BYTES else None
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


class _Error(ErrorObject, omit_defaults=True):
    headers: dict[str, str] = {}


class _ErrorMessage(Struct, tag="error", omit_defaults=True):
    status: int
    error: _Error
    stream_id: str | None = None
    sequence_number: int | None = None


def _error(error: ApiError, shown: ErrorObject) -> _ErrorMessage:
    headers = {name: value for name, value in error.headers.items() if name != "connection"}
    return _ErrorMessage(error.status, _Error(shown.message, shown.type, shown.param, shown.code, headers))


def error_message(error: ApiError, stream_id: str | None = None) -> bytes:
    message = _error(error, error_object(error))
    message.stream_id = stream_id
    return encode(message)


def steer_refusal(steer: Steer, stream_id: str | None) -> bytes:
    """The refusal of a steer. It is no event of the running response, whose numbers must not change."""
    error = {
        "type": "invalid_request_error",
        "code": "steering_not_supported",
        "message": "An agent's turn cannot be steered. Send the input in the next `response.create`.",
    }
    event = {"type": "response.steer.failed", "sequence_number": 0, "steer": steer, "error": error}
    return encode(event | ({"stream_id": stream_id} if stream_id else {}))


class SocketStream(ResponseStream):
    """A failure is one `error`, since a client ends the turn there."""

    def _fail(self, end: End) -> None:
        message = _error(turn_error(end), stream_error(end))
        # After any other status Codex may send the turn again, and then over HTTP, whatever its settings.
        if message.status == 424 or (self._habits.repeats_server_errors and not may_be_repeated(end)):
            message.status = 400
        message.sequence_number = self._number
        self._events.append(message)


class SocketFront(ResponsesFront):
    def renderer(self, header: Header) -> ResponseStream:
        return SocketStream(header, self._creator, self._habits)


def message_of(event: Struct, stream_id: str | None) -> Iterator[bytes]:
    """Yields the pieces of an event's message, which names the request's `stream_id` first."""
    pieces = map(on_one_line, json_pieces(event))
    if stream_id:
        yield b'{"stream_id":%s,%s' % (encode(stream_id), next(pieces)[1:])
    yield from pieces
