"""One client's socket: uvicorn's WebSocket, with the bounds that `api.connection` gives to HTTP.

The app gets messages as bytes, whatever their frames' type, and sends text as bytes too. Three ASGI
messages are added for that, and `websocket.accept` brings the `reservation` in which arriving frames count.
"""

import math
import time
from collections.abc import Callable
from typing import Any

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame
from websockets.http11 import Request
from websockets.protocol import State

from adapter.api.call import PACE_BYTES, Disconnected, too_slow
from adapter.api.connection import FIRST_REQUEST_SECONDS
from adapter.config.limits import LONGEST_SOCKET_SECONDS
from adapter.config.settings import Config
from adapter.model.errors import ApiError
from adapter.model.memory import REQUEST_BYTES, NoMemory, Reservation

SEND_PIECES = "adapter.pieces"
"""From the app. Each of its `pieces` is some text, and whether that ends a message."""
REFUSED = "adapter.refused"
"""To the app: a message was given up for this `error`, and nothing more is read."""
DRAINING = "adapter.draining"
"""To the app: answer what has come, and close."""

CLOSE_SECONDS = 2
# So much is read even when there is no room, so that an ordinary request is refused on an open socket.
ALWAYS_READ_BYTES = 64 * 1024


class SocketConnection(WebSocketsSansIOProtocol):
    """The server calls `check_time` on all connections."""

    def __init__(
        self, settings: Callable[[], Config], count_reply: Callable[[int, str], None], **options: Any
    ) -> None:
        super().__init__(**options)
        self._settings = settings
        self._count_reply = count_reply
        self._server_state = options["server_state"]
        # A pong can be stuck behind a long frame, so any sign of life counts, in `check_time`.
        self.ping_interval, self.ping_timeout = settings().server.heartbeat_seconds, None
        self.close_timeout = CLOSE_SECONDS
        self._opened_at = self._heard_at = time.monotonic()
        self._read_due = self._write_due = math.inf
        self._reservation = Reservation()
        self._message = bytearray()
        self._untaken = 0  # the bytes of whole messages that the app has yet to receive
        self._paced = 0
        self._deaf = False
        self._is_unused = True

    def check_time(self, now: float) -> None:
        settings = self._settings()
        limits = settings.limits
        if self.read_paused:  # the silence is not the client's
            self._heard_at, self._read_due = now, math.inf
        silence_due = self._heard_at + (self.ping_interval or 0) + limits.reader_seconds
        if now > min(self._write_due, silence_due, self._opened_at + LONGEST_SOCKET_SECONDS):
            self.transport.abort()
        elif now > self._read_due:
            self._refuse(too_slow(limits.body_seconds))

    def retire(self, within: float = 0) -> None:
        """Has the socket close after what has come. One that has only just opened gets one request."""
        if not self._is_unused or self.is_idle(time.monotonic()):
            self.shutdown()

    def is_idle(self, now: float) -> bool:
        """Whether it has waited long enough for a first request. One that has had any closes by itself."""
        return self._is_unused and not self._arriving() and now > self._opened_at + FIRST_REQUEST_SECONDS

    def shutdown(self) -> None:
        self._is_unused = False
        self._tell({"type": DRAINING})

    def handle_connect(self, event: Request) -> None:
        super().handle_connect(event)
        if self.close_sent:  # it is no valid handshake, and the app never sees it
            self._count_reply(self.response.status_code, "invalid_request")
        else:
            self._pause_reading()  # until the key has been checked

    def data_received(self, data: bytes) -> None:
        self._heard_at = time.monotonic()
        if self._deaf:
            return
        limits = self._settings().limits
        self.conn.max_message_size = limits.body_bytes
        super().data_received(data)
        arriving = self._arriving()
        if not arriving:
            self._read_due = math.inf
        elif self._read_due == math.inf or arriving - self._paced >= PACE_BYTES:
            self._paced, self._read_due = arriving, self._heard_at + limits.body_seconds
        size = arriving + self._untaken
        try:
            self._reservation.set("request", REQUEST_BYTES + size, always=size <= ALWAYS_READ_BYTES)
        except NoMemory as full:
            if arriving:  # else the app refuses the whole messages, one by one
                self._refuse(full)

    def handle_text(self, event: Frame) -> None:
        self._message += event.data
        if not event.fin:
            return
        message, self._message, self._read_due = self._message, bytearray(), math.inf
        if not self.close_sent:
            self._untaken += len(message)
            self._tell({"type": "websocket.receive", "bytes": message})
            self._is_unused = False
            if self._server_state.lame_duck:
                self.shutdown()
            self._pause_reading()

    handle_bytes = handle_cont = handle_text

    def handle_ping(self) -> None:
        """A client that pings and never reads gets no pile of pongs."""
        if self.writable.is_set():
            super().handle_ping()
        else:
            self.conn.data_to_send()

    def handle_parser_exception(self) -> None:
        """Closes after a broken frame, without the reset that could cost the client the close frame."""
        self._stop_listening()
        self._tell({"type": "websocket.disconnect", "code": 1006})
        self.transport.write(b"".join(self.conn.data_to_send()))
        self.transport.write_eof()
        self.close_sent = True
        self.close_timer = self.close_timer or self.loop.call_later(CLOSE_SECONDS, self.transport.abort)

    def pause_writing(self) -> None:
        self._write_due = time.monotonic() + self._settings().limits.reader_seconds
        super().pause_writing()

    def resume_writing(self) -> None:
        self._write_due, self._heard_at = math.inf, time.monotonic()
        super().resume_writing()

    async def receive(self) -> Any:
        message: Any = await super().receive()
        if message["type"] == "websocket.receive":
            self._untaken -= len(message["bytes"])
            self._keep_only(self._arriving() + self._untaken)
        return message

    async def send(self, message: Any) -> None:
        await self.writable.wait()
        if self.close_sent or self.transport.is_closing():
            raise Disconnected
        if message["type"] == SEND_PIECES:
            self._send_pieces(message["pieces"])
            return
        self._reservation = message.get("reservation", self._reservation)
        await super().send(message)
        if self._deaf and self.close_sent:  # the client's own close frame would not be heard
            self.transport.write_eof()

    def _send_pieces(self, pieces: list[tuple[bytes, bool]]) -> None:
        conn = self.conn
        if conn.state is not State.OPEN:
            raise Disconnected
        for text, is_last in pieces:
            (conn.send_continuation if conn.expect_continuation_frame else conn.send_text)(text, is_last)
        self.transport.write(b"".join(conn.data_to_send()))

    def _tell(self, message: Any) -> None:
        self.queue.put_nowait(message)

    def _arriving(self) -> int:
        return len(self.conn.reader.buffer) + len(self._message)

    def _pause_reading(self) -> None:
        if not self.read_paused:
            self.read_paused = True
            self.transport.pause_reading()

    def _refuse(self, error: ApiError) -> None:
        self._stop_listening()
        self._tell({"type": REFUSED, "error": error})

    def _stop_listening(self) -> None:
        self._deaf, self._read_due = True, math.inf
        self._message.clear()
        self.conn.reader.discard()
        self._keep_only(self._untaken)

    def _keep_only(self, size: int) -> None:
        self._reservation.set("request", min(self._reservation.part("request"), REQUEST_BYTES + size))
