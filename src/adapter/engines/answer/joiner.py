"""Joins deltas once a turn has had very many, so that its journal stays short whatever the engine sends."""

import asyncio
from collections.abc import Callable

import msgspec

from adapter.model.events import Reasoning, Text

# Up to here, each of the engine's deltas is one of the caller's.
CROWDED_EVENTS = 50_000
JOINED_CHARACTERS = 16 * 1024
JOIN_SECONDS = 0.05
_DOUBLES_AFTER = 20_000  # joined deltas, after which the wait is twice as long


class DeltaJoiner:
    """Joins deltas ahead of the journal, so a replay has the same entries, and the same event numbers."""

    def __init__(self, take: Callable[[Text | Reasoning], object]) -> None:
        self._take = take
        self._kind: Text | Reasoning | None = None  # the waiting deltas' event, without its text
        self._deltas: list[str] = []
        self._size = 0
        self._passed = 0
        self._timer: asyncio.TimerHandle | None = None
        self._fault: Exception | None = None

    def add(self, event: Text | Reasoning) -> None:
        kind = msgspec.structs.replace(event, delta="")
        if kind != self._kind or self._size >= JOINED_CHARACTERS:
            self.flush()
            self._kind = kind
            seconds = JOIN_SECONDS * 2 ** (self._passed // _DOUBLES_AFTER)
            self._timer = asyncio.get_running_loop().call_later(seconds, self._on_timer)
        if event.delta:
            self._deltas.append(event.delta)
            self._size += len(event.delta)

    def flush(self) -> None:
        """Passes on what waits. It raises what taking a delta raised, now or on the timer."""
        if fault := self._fault:
            self._fault = None
            raise fault
        if self._kind and self._timer:
            self._timer.cancel()
            event = msgspec.structs.replace(self._kind, delta="".join(self._deltas))
            self._kind, self._deltas, self._size = None, [], 0
            self._passed += 1
            self._take(event)

    def _on_timer(self) -> None:
        try:
            self.flush()
        except Exception as fault:  # it belongs to the turn, which meets it at its next event
            self._fault = fault
