"""One `response.create`, as the request that the route of a turn takes, and the way back for its events."""

import asyncio
from collections.abc import Iterable

from msgspec import Struct

from adapter.api.call import Call, Send
from adapter.api.channels import Channel
from adapter.api.websocket.connection import SEND_PIECES
from adapter.model.pieces import PIECE_SIZE
from adapter.wire.reading.fingerprint import RETRY_COUNT
from adapter.wire.responses.socket import Envelope, message_of


class Sender:
    """A socket's way out. A long message goes in pieces, between which no other may come."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._lock = asyncio.Lock()

    async def say(self, *messages: bytes | Iterable[bytes]) -> None:
        async with self._lock:
            batch: list[tuple[bytes, bool]] = []
            size = 0
            for message in messages:
                for text in [message] if isinstance(message, bytes) else message:
                    for at in range(0, len(text), PIECE_SIZE):
                        if size >= PIECE_SIZE:
                            await self._send({"type": SEND_PIECES, "pieces": batch})
                            await asyncio.sleep(0)
                            batch, size = [], 0
                        batch.append((text[at : at + PIECE_SIZE], False))
                        size += len(batch[-1][0])
                batch[-1] = (batch[-1][0], True)
            await self._send({"type": SEND_PIECES, "pieces": batch})

    async def close(self, code: int) -> None:
        await self._send({"type": "websocket.close", "code": code})


class SocketChannel(Channel):
    """Sends each event as a message. A socket has pings, and needs no comments."""

    def __init__(self, sender: Sender, stream_id: str | None) -> None:
        self._sender = sender
        self._stream_id = stream_id

    async def send(self, events: list[Struct], *, is_last: bool) -> None:
        if events:
            await self._sender.say(*(message_of(event, self._stream_id) for event in events))


class SocketCall(Call):
    """One message as a request, with the handshake's headers."""

    def __init__(
        self, handshake: Call, left: asyncio.Future[None], envelope: Envelope, body: bytearray
    ) -> None:
        super().__init__(
            handshake.services, handshake.base, handshake.scope, handshake.receive, handshake.send
        )
        self.grant, self.socket = handshake.grant, handshake.id
        for name in ("idempotency-key", RETRY_COUNT):  # they would make every turn a retry
            self.headers.pop(name, None)
        self.envelope = envelope
        self._body = body
        self._left = left

    @property
    def left(self) -> asyncio.Future[None]:
        return self._left

    def declared_size(self) -> int:
        return len(self._body)

    async def body(self) -> bytearray:
        body, self._body = self._body, bytearray()
        return body
