"""Follows a journal for one client, and gives its events to that client's channel."""

import asyncio
import functools
from collections.abc import Callable

from msgspec import Struct

from adapter.api.call import Call
from adapter.api.channels import Channel
from adapter.model.pieces import PIECE_SIZE
from adapter.turns.journal import Journal
from adapter.wire.errors import turn_error
from adapter.wire.renderer import Renderer

# A reader that is far behind catches up in batches, between which other streams run.
ENTRIES_PER_WRITE = 256


class EventStream:
    """Sends a journal as it grows, with a heartbeat whenever it has been silent for a while.

    A client that keeps up gets its text from a callback. Its task is woken only for what may have to wait.
    """

    def __init__(self, call: Call, journal: Journal, renderer: Renderer, channel: Channel) -> None:
        self._call = call
        self._journal = journal
        self._renderer = renderer
        self._channel = channel
        self._loop = asyncio.get_running_loop()
        self._only_reads = journal.end is not None and call.scope.get("method") == "GET"
        self._position = 0
        self._unsent: list[Struct] = []
        self._heartbeat = call.services.loaded.config.server.heartbeat_seconds
        self._due = 0.0  # its head leaves with the first write, so that comes at once
        self._timer = self._loop.call_later(self._heartbeat, self._on_timer)
        self._idle: asyncio.Future[None] | None = None  # while the task sleeps
        self._look_soon: Callable[[], object] | None = None

    async def send(self) -> None:
        """Returns after the last event, or when the client has left."""
        journal, entries, left = self._journal, self._journal.entries, self._call.left
        look_soon = self._look_soon = functools.partial(self._loop.call_soon, self._look)
        left.add_done_callback(self._wake)
        try:
            await self._channel.open(journal)
            self._call.started = True
            while not left.done():
                batch = entries[self._position : self._position + ENTRIES_PER_WRITE]
                self._position += len(batch)
                is_last = self._position == len(entries) and journal.end is not None
                events, beat = self._unsent + self._renderer.render(batch), self._renderer.heartbeat
                self._unsent = []
                if self._renderer.is_lost and self._position == len(entries) and not is_last:
                    events, is_last = events + self._renderer.give_up(), True
                if events or is_last or self._loop.time() >= self._due:
                    await self._channel.send(
                        events or ([beat] if beat and not is_last else []), is_last=is_last
                    )
                    self._due = self._loop.time() + self._heartbeat
                if is_last:
                    self._call.ended = True
                    self._count()
                    return
                del batch, events
                if self._position < len(entries):
                    await asyncio.sleep(0)
                elif not left.done():
                    if look_soon not in journal.at_next_entry:
                        journal.at_next_entry.append(look_soon)
                    self._idle = self._loop.create_future()
                    await self._idle
            self._call.count_unfinished()
        finally:
            self._timer.cancel()
            left.remove_done_callback(self._wake)
            self._look_soon = self._idle = None
            if look_soon in journal.at_next_entry:
                journal.at_next_entry.remove(look_soon)

    def _count(self) -> None:
        """A stream that ends with an error counts as that error, unless it only reads an old failure."""
        if (failure := self._renderer.failure) and not self._only_reads:
            self._call.count(turn_error(failure).status, failure.code)
        else:
            self._call.count(200)

    def _look(self) -> None:
        """Sends the journal's new entries if they are a little text, and else wakes the task."""
        if not (self._idle and self._look_soon):
            return
        batch = self._journal.entries[self._position : self._position + ENTRIES_PER_WRITE]
        size = 0
        for entry in batch:
            size += len(entry) if type(entry) is str else PIECE_SIZE
        if not 0 < size < PIECE_SIZE // 2 or len(batch) == ENTRIES_PER_WRITE:
            self._wake()
            return
        self._position += len(batch)
        self._journal.at_next_entry.append(self._look_soon)
        if not (events := self._renderer.render(batch)):
            return
        if self._channel.send_now(events):
            self._due = self._loop.time() + self._heartbeat
        else:
            self._unsent = events
            self._wake()

    def _on_timer(self) -> None:
        """Wakes the task for a heartbeat. A new timer at each write would cost more than the write."""
        remaining = self._due - self._loop.time()
        if remaining <= 0:
            self._wake()
        self._timer = self._loop.call_later(remaining if remaining > 0 else self._heartbeat, self._on_timer)

    def _wake(self, _: object = None) -> None:
        idle, self._idle = self._idle, None
        if idle and not idle.done():
            idle.set_result(None)
