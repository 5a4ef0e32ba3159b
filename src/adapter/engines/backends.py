"""An agent's servers: which one has a thread, which gets a new one, and which are passed over for now."""

import bisect
import itertools
import math
import random
import time
from collections.abc import Container, Iterator
from typing import Any

from adapter.config.agent import AgentSettings
from adapter.config.limits import Limits
from adapter.engines.base import Engine
from adapter.engines.secrets import shown_url

PASS_OVER_SECONDS = 10
# Steps of this size spread evenly over any stretch, and fall in with no rhythm that callers may have.
_GOLDEN_STEP = (math.sqrt(5) - 1) / 2


class Backend:
    """One server, with a connector of its own: what a connector learns of one server is untrue of another."""

    def __init__(self, url: str, weight: float, engine: Engine[Any]) -> None:
        self.name = shown_url(url)
        self.weight = weight
        self.engine = engine
        self.failed_at: float | None = None
        """When a connection to it last failed, unless it has answered since."""
        self.next_try = 0.0

    @property
    def passed_over(self) -> bool:
        return self.failed_at is not None and time.monotonic() < self.next_try

    def pass_over(self) -> None:
        self.failed_at = time.monotonic()
        self.next_try = self.failed_at + PASS_OVER_SECONDS

    def answered(self, asked_at: float) -> bool:
        """Whether that shows it to be back. A server that is shutting down still ends its older turns."""
        if self.failed_at is None or asked_at < self.failed_at:
            return False
        self.failed_at = None
        return True


class Backends:
    """An agent with a plain `url` has one, which is not `listed`."""

    def __init__(self, settings: AgentSettings, connector: type[Engine[Any]], limits: Limits) -> None:
        listed = settings.backends
        self.listed = bool(listed)
        self._all = [Backend(each.url, each.weight, connector(each.agent)) for each in listed]
        self._all = self._all or [Backend(settings.url, 1, connector(settings))]
        self.first = self._all[0]
        self._by_name = {backend.name.rstrip("/"): backend for backend in self._all}
        self._connect_seconds = limits.connect_seconds
        self._point = random.random()  # or every reload and replica would begin with the same one

    def __iter__(self) -> Iterator[Backend]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    def find(self, name: str, *, by_plain_url: bool) -> Backend | None:
        """The one that a thread's state names, or None if it has left the config.

        A state of format 0002 names none. An edit of a plain `url` gives the same server a new address.
        """
        if not name or (by_plain_url and not self.listed):
            return self.first
        return self._by_name.get(name.rstrip("/"))

    def pick(self, tried: Container[Backend]) -> Backend:
        """One for a thread that has none: by weight, else a standby, else one that is passed over."""
        if not self.listed:
            return self.first
        untried = [backend for backend in self._all if backend not in tried]
        among = [backend for backend in untried if not backend.passed_over] or untried
        backend = self._by_weight([backend for backend in among if backend.weight]) or among[0]
        if backend.failed_at is not None:  # one turn finds out if it is back, and the others need not wait
            backend.next_try = max(backend.next_try, time.monotonic() + self._connect_seconds)
        return backend

    def _by_weight(self, among: list[Backend]) -> Backend | None:
        if not among:
            return None
        self._point = (self._point + _GOLDEN_STEP) % 1
        edges = list(itertools.accumulate(backend.weight for backend in among))
        return among[bisect.bisect_left(edges, self._point * edges[-1])]
