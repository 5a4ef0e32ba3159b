"""The Responses API's messages on a WebSocket. The events are the stream's own."""

import re
from dataclasses import dataclass
from typing import Self

import msgspec
from msgspec import Raw, Struct
from msgspec.json import encode

from adapter.model.errors import ApiError
from adapter.model.ids import parse_uuid
from adapter.model.journal import End, Header
from adapter.wire.errors import error_object, may_be_repeated, stream_error, turn_error
from adapter.wire.frames import FRAME_END, HEARTBEAT
from adapter.wire.responses.front import ResponsesFront
from adapter.wire.responses.stream import ResponseStream
from adapter.wire.shapes import ErrorObject

Piece = tuple[bytes, bool]
"""Some text, and whether it ends a message."""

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
        kind, lane, previous = map(_short_text, (fields.type, fields.stream_id, fields.previous_response_id))
        previous_id = parse_uuid(previous or "", "resp_", "chatcmpl-")
        if kind == "response.steer":
            return cls(previous_id=previous_id, steer=Steer(fields.previous_response_id, fields.input))
        if fields.stream_id != _NULL and not (lane and _STREAM_ID.fullmatch(lane)):
            cause = "`stream_id` must be 1 to 256 letters, digits, `_`, `.` or `-`."
            return cls(fault=ApiError(400, "invalid_stream_id", cause, "stream_id"))
        if kind != "response.create":
            cause = "`type` must be `response.create`. To stop a turn, POST /responses/{id}/cancel."
            return cls(lane, fault=ApiError(400, "invalid_value", cause, "type"))
        return cls(lane, previous_id, fields.store == Raw(b"false"))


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
    """It is no event of the running response, whose numbers must stay those of its replay."""
    error = {
        "type": "invalid_request_error",
        "code": "steering_not_supported",
        "message": "An agent's turn cannot be steered. Send the input in the next `response.create`.",
    }
    event = {"type": "response.steer.failed", "sequence_number": 0, "steer": steer, "error": error}
    return encode(event | ({"stream_id": stream_id} if stream_id else {}))


class SocketStream(ResponseStream):
    """Each frame is an event's bare JSON. A failure is one `error`, since a client ends the turn there."""

    def _head(self, kind: str) -> bytes:
        return b""

    def _fail(self, end: End) -> None:
        message = _error(turn_error(end), stream_error(end))
        # After any other status Codex may send the turn again, and then over HTTP, whatever its settings.
        if message.status == 424 or (self._habits.repeats_server_errors and not may_be_repeated(end)):
            message.status = 400
        message.sequence_number = self._number
        self._frame(b"", message)

    def _done(self) -> None:
        pass


class SocketFront(ResponsesFront):
    def renderer(self, header: Header) -> ResponseStream:
        return SocketStream(header, self._creator, self._habits)


class Messages:
    """Cuts what a `SocketStream` renders into messages, and names their lane in each."""

    def __init__(self, stream_id: str | None) -> None:
        self.is_open = False
        """Whether the last piece left its message unfinished."""
        self._opening = b'{"stream_id":%s,' % encode(stream_id) if stream_id else b""

    def split(self, chunk: bytes) -> list[Piece]:
        if chunk == HEARTBEAT and not self.is_open:  # a socket has pings
            return []
        *whole, rest = chunk.split(FRAME_END)
        pieces = [self._piece(text, is_last=True) for text in whole]
        return [*pieces, self._piece(rest, is_last=False)] if rest else pieces

    def _piece(self, text: bytes, *, is_last: bool) -> Piece:
        if self._opening and not self.is_open:
            text = self._opening + text[1:]
        self.is_open = not is_last
        return text, is_last
