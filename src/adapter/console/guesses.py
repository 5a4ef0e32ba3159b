"""Limits wrong secrets at sign-in. They are counted in this process, so a guesser costs the store nothing."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from cachetools import TTLCache

from adapter.api.auth.source import Source

WINDOW_SECONDS = 60
PER_CLIENT = 10
# A peer may lie about its clients, so they also share one limit.
PER_PEER = 100
MOST_COUNTS = 10_000


@dataclass(slots=True)
class _Count:
    ends_at: float
    wrong: int = 0


class Guesses:
    """Counts for a minute from each source's first wrong secret. A refused try does not count."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._counts: TTLCache[Source | str, _Count] = TTLCache(MOST_COUNTS, WINDOW_SECONDS, clock)

    def wait(self, source: Source) -> float:
        """The seconds until the source may try again, or 0."""
        now = self._clock()
        counts = ((self._counts.get(source), PER_CLIENT), (self._counts.get(source.peer), PER_PEER))
        return max((it.ends_at - now for it, most in counts if it and it.wrong >= most), default=0)

    def add(self, source: Source) -> None:
        for counted in (source.peer, source):
            self._counts.setdefault(counted, _Count(self._clock() + WINDOW_SECONDS)).wrong += 1
