"""One `response.create`, as the request that the HTTP route takes."""

import asyncio
from typing import Any

from adapter.api.call import Call, Send
from adapter.api.websocket.connection import SEND_PIECES
from adapter.model.pieces import PIECE_BYTES
from adapter.wire.reading.fingerprint import RETRY_COUNT
from adapter.wire.responses.socket import Envelope, Messages, Piece


class Outlet:
    """A socket's way out. A long message goes in pieces, between which no other may come."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._lock = asyncio.Lock()

    async def write(self, pieces: list[Piece], *, continues: bool = False) -> None:
        """`continues` says that this writer's last piece left a message open."""
        if not continues:
            await self._lock.acquire()
        stays_open = False
        try:
            await self._send({"type": SEND_PIECES, "pieces": pieces})
            stays_open = not pieces[-1][1]
        finally:
            if not stays_open:
                self._lock.release()

    async def say(self, message: bytes) -> None:
        for at in range(0, len(message), PIECE_BYTES):
            end = at + PIECE_BYTES
            await self.write([(message[at:end], end >= len(message))], continues=at > 0)

    async def close(self, code: int) -> None:
        await self._send({"type": "websocket.close", "code": code})


class SocketCall(Call):
    """Its headers are the handshake's, its body is one message, and each event of its reply is another."""

    __slots__ = ("_body", "_left", "_messages", "_outlet", "envelope")

    def __init__(
        self, handshake: Call, outlet: Outlet, left: asyncio.Event, envelope: Envelope, body: bytearray
    ) -> None:
        super().__init__(handshake.services, handshake.base, handshake.scope, handshake.receive, self._relay)
        self.grant = handshake.grant
        for name in ("idempotency-key", RETRY_COUNT):  # they would make every turn a retry
            self.headers.pop(name, None)
        self.envelope = envelope
        self._body = body
        self._left = left
        self._outlet = outlet
        self._messages = Messages(envelope.stream_id)

    def declared_size(self) -> int:
        return len(self._body)

    async def body(self) -> bytearray:
        body, self._body = self._body, bytearray()
        return body

    async def disconnected(self) -> None:
        await self._left.wait()

    async def _relay(self, message: dict[str, Any]) -> None:
        continues = self._messages.is_open
        if pieces := self._messages.split(message.get("body", b"")):
            await self._outlet.write(pieces, continues=continues)
