"""Limits wrong secrets at sign-in. They are counted in this process, so a guesser costs the store nothing."""

import ipaddress
import time
from collections.abc import Callable
from dataclasses import dataclass

from cachetools import TTLCache

WINDOW_SECONDS = 60
PER_CLIENT = 10
PER_PEER = 100
MOST_COUNTS = 10_000


@dataclass(frozen=True, slots=True)
class Source:
    """Where a sign-in came from."""

    peer: str
    """The other end of the connection, which may be a proxy."""
    client: str
    """Whom the peer says it speaks for. It may be lying, so its clients also share one limit."""

    @classmethod
    def of(cls, peer: str, forwarded_for: str) -> "Source":
        # A proxy adds the last entry. The client can write those before it.
        return cls(_network(peer), _network(forwarded_for.rpartition(",")[2].strip()))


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


def _network(address: str) -> str:
    """An address, or for IPv6 its /64, of which a host can use any. Empty for what is no address."""
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return ""
    if isinstance(parsed, ipaddress.IPv4Address):
        return str(parsed)
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))
