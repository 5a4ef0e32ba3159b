"""Bounds a turn's output, and counts it among the bytes in flight."""

import asyncio
import math
import time

from adapter.config.limits import Limits
from adapter.engines.answer.joiner import CROWDED_EVENTS
from adapter.engines.errors import EngineError
from adapter.model.events import Usage
from adapter.model.memory import Reservation
from adapter.model.run_state import RunState
from adapter.model.spending import CHARACTERS_PER_TOKEN
from adapter.model.turn import Turn

# What an event takes in memory beside its text.
EVENT_BYTES = 64
# Deltas are joined long before. A low `output_bytes` still allows so many events.
MOST_EVENTS = 4 * CROWDED_EVENTS
# Output is counted among the bytes in flight in steps of this size.
STEP_BYTES = 64 * 1024


class OutputBudget:
    """Every event that the adapter keeps is paid for here first, whether it is shown yet or held."""

    def __init__(self, limits: Limits, state: RunState, reservation: Reservation) -> None:
        self.reservation = reservation
        self.most_events = max(MOST_EVENTS, limits.output_bytes // EVENT_BYTES)
        self.bytes_left = limits.output_bytes
        self.events = 0
        self.uncounted = 0
        """The bytes that the reservation has yet to take."""
        self._limit = limits.output_bytes
        # Python may take four bytes for a character.
        self._most_kept = 4 * (limits.output_bytes + limits.upstream_event_bytes)
        self._state = state
        self._latest: dict[object, int] = {}
        self._kept_by_connector = 0
        self._at_usage: tuple[int, int] | None = None  # bytes left and events, at the last report of tokens

    def spend(self, size: int) -> None:
        """Pays for an event, which also shows that the engine is at work."""
        self._state.heard = self._state.reached = True
        self.bytes_left -= size
        self.events += 1
        self.uncounted += size + EVENT_BYTES
        if self.bytes_left < 0 or self.events > self.most_events:
            raise self._spent()

    def replace(self, kind: object, size: int) -> None:
        """Pays for a value of which only the latest is kept, such as a memo."""
        more, self._latest[kind] = size - self._latest.get(kind, 0), size
        self.bytes_left -= more
        self.uncounted += more
        if self.bytes_left < 0:
            raise self._spent()

    def connector_keeps(self, size: int) -> None:
        if size > (most := min(self.reservation.ceiling, self._most_kept)):
            message = (
                f"the connector holds more of the reply than limits.output_bytes allows ({most} in memory)"
            )
            raise EngineError(message)
        self.uncounted += size - self._kept_by_connector
        self._kept_by_connector = size

    async def reserve(self) -> None:
        """Waits while the process is full. The engine's reply is left unread, so that no answer is lost."""
        size, self.uncounted = self.reservation.part("output") + self.uncounted, 0
        self._state.last_heard = math.inf
        await self.reservation.grow("output", size)
        await asyncio.sleep(0)  # what comes next may take as long as the large event did
        self._state.last_heard = time.monotonic()

    def tokens_were_reported(self) -> None:
        self._at_usage = self._bytes_left_but_for_state(), self.events

    def unreported_tokens(self, turn: Turn | None, *, ended_well: bool) -> Usage:
        """Estimates what the engine has spent since its last report. A finished run's report is whole."""
        if not (turn and self._state.reached) or (ended_well and self._at_usage):
            return Usage()
        left, events = self._at_usage or (self._limit, 0)
        size = left - self._bytes_left_but_for_state()
        written = max(math.ceil(size / CHARACTERS_PER_TOKEN), self.events - events)
        return Usage(0 if self._at_usage else math.ceil(turn.characters / CHARACTERS_PER_TOKEN), written)

    def _bytes_left_but_for_state(self) -> int:
        return self.bytes_left + sum(self._latest.values())

    def _spent(self) -> EngineError:
        what = "output is larger" if self.bytes_left < 0 else "events take more memory"
        return EngineError(f"the turn's {what} than limits.output_bytes ({self._limit})")
