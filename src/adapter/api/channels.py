"""The ways in which a stream's events reach its client. Each encodes them for itself."""

from abc import ABC, abstractmethod

from msgspec import Struct

from adapter.api.call import Call
from adapter.turns.journal import Journal
from adapter.wire import frames


class Channel(ABC):
    async def open(self, journal: Journal) -> None:
        """Begins the reply, before the first event."""

    @abstractmethod
    async def send(self, events: list[Struct], *, is_last: bool) -> None:
        """Sends events, or with none, a sign that the stream is alive."""

    def send_now(self, events: list[Struct]) -> bool:
        """Sends a few short events if that needs no wait, and returns whether it did."""
        return False


class ServerSentEvents(Channel):
    def __init__(self, call: Call) -> None:
        self._call = call

    async def open(self, journal: Journal) -> None:
        self._call.reply_headers |= {"cache-control": "no-cache", "x-accel-buffering": "no"}
        if self._call.connection:
            self._call.connection.hold_back_head()
        await self._call.start("text/event-stream; charset=utf-8")

    async def send(self, events: list[Struct], *, is_last: bool) -> None:
        end = frames.DONE if is_last else b"" if events else frames.COMMENT
        await self._call.write_pieces(frames.frames(events, end), more=not is_last)

    def send_now(self, events: list[Struct]) -> bool:
        connection = self._call.connection
        return connection is not None and connection.write_now(frames.short_frames(events))
