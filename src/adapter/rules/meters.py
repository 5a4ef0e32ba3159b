"""What this process counts for limits. It outlives a reload, so that no limit starts afresh."""

import asyncio
import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from cachetools import TTLCache

MINUTE = 60


class Owner(NamedTuple):
    key: str
    user: str | None
    """None is the key as a whole, and "" its shared bucket."""


class Meters:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        self.running: Counter[Owner | str] = Counter()
        """Turns, by their owner and by their agent's name."""
        self.arriving: dict[str, tuple[Owner, int]] = {}
        """Open uploads, and the inline files of running turns, with their sizes. The store may lack them."""
        self.storage_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        # No size bound: an owner that was pushed out would start afresh. A minute's traffic bounds it.
        self._requests: TTLCache[Owner, deque[float]] = TTLCache(math.inf, MINUTE, lambda: self.clock())

    def requests(self, owner: Owner) -> deque[float]:
        """When each of the owner's requests of the last minute will stop counting."""
        ends, now = self._requests.get(owner) or deque(), self.clock()
        while ends and ends[0] <= now:
            ends.popleft()
        return ends

    def count_request(self, owner: Owner) -> None:
        ends = self._requests[owner] = self.requests(owner)
        ends.append(self.clock() + MINUTE)

    def arriving_for(self, owner: Owner) -> dict[str, int]:
        return {
            file_id: size
            for file_id, (whose, size) in self.arriving.items()
            if whose.key == owner.key and owner.user in (None, whose.user)
        }

    def end_turn(self, names: Iterable[Owner | str]) -> None:
        for name in names:
            self.running[name] -= 1
            if not self.running[name]:
                del self.running[name]
