"""Sends a journal to one client as server-sent events."""

import asyncio
from collections.abc import Iterator

from adapter.api.call import Call, Disconnected
from adapter.turns.journal import Journal
from adapter.wire.frames import Renderer

# A reader that is far behind catches up in pieces, between which other streams run.
ENTRIES_PER_WRITE = 256


class EventStream:
    """Writes an attended journal as it grows, with a heartbeat whenever it has been silent for a while."""

    __slots__ = ("_call", "_due", "_heartbeat", "_journal", "_loop", "_news", "_renderer", "_timer")

    def __init__(self, call: Call, journal: Journal, renderer: Renderer) -> None:
        self._call = call
        self._journal = journal
        self._renderer = renderer
        self._loop = asyncio.get_running_loop()
        self._heartbeat = call.services.loaded.config.server.heartbeat_seconds
        self._due = self._loop.time() + self._heartbeat
        self._news: asyncio.Future[None] | None = None
        self._timer = self._loop.call_later(self._heartbeat, self._on_timer)

    async def send(self) -> None:
        """Returns after the last event, or when the client has left."""
        left = asyncio.create_task(self._call.disconnected())
        left.add_done_callback(self._wake)
        try:
            self._call.reply_headers |= {"cache-control": "no-cache", "x-accel-buffering": "no"}
            await self._call.start("text/event-stream; charset=utf-8")
            await self._follow(left)
        finally:
            self._timer.cancel()
            left.cancel()

    async def _follow(self, left: asyncio.Task[None]) -> None:
        journal, entries, position = self._journal, self._journal.entries, 0
        render, send, clock = self._renderer.render, self._call.send, self._loop.time
        while not left.done():
            batch = entries[position : position + ENTRIES_PER_WRITE]
            position += len(batch)
            chunk = render(batch)
            if not isinstance(chunk, bytes):
                chunk = await self._write_long(chunk, left)
            if position == len(entries) and journal.end:
                await self._call.write(chunk)
                return
            now = clock()
            if chunk or now >= self._due:
                self._due = now + self._heartbeat
                body = chunk or self._renderer.heartbeat
                await send({"type": "http.response.body", "body": body, "more_body": True})
            if position < len(entries):
                await asyncio.sleep(0)
            elif not left.done():
                self._news = journal.news()
                await self._news

    async def _write_long(self, pieces: Iterator[bytes], left: asyncio.Task[None]) -> bytes:
        """Writes all but the last piece, and returns that. Each is made once the client has room for it."""
        piece = next(pieces)
        for following in pieces:
            await self._call.write(piece, more=True)
            await asyncio.sleep(0)
            if left.done():
                raise Disconnected
            piece, self._due = following, self._loop.time() + self._heartbeat
        return piece

    def _on_timer(self) -> None:
        """Wakes the writer for a heartbeat. A new timer at each write would cost more than the write."""
        remaining = self._due - self._loop.time()
        if remaining <= 0:
            self._wake()
        self._timer = self._loop.call_later(remaining if remaining > 0 else self._heartbeat, self._on_timer)

    def _wake(self, _: object = None) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)
