"""Counts the API's replies."""

from collections import Counter
from collections.abc import Iterable, Iterator

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from adapter.model.journal import End
from adapter.telemetry.families import total
from adapter.wire.errors import turn_error

# The ways in which an engine or the adapter can fail a turn.
TURN_FAULTS = (
    *("upstream_unreachable", "upstream_error", "upstream_timeout", "upstream_rate_limited", "session_lost"),
    *("turn_interrupted", "store_unavailable", "internal_error", "guard_unavailable", "server_busy"),
)
_WITHOUT_A_KEY = (
    (401, "invalid_api_key"),
    (500, "internal_error"),
    (503, "issuer_unavailable"),
)
_WITH_A_KEY = (
    (200, ""),
    (429, "rate_limit_exceeded"),
    (429, "insufficient_quota"),
    (500, "internal_error"),
    (503, "store_unavailable"),
    (503, "guard_unavailable"),
    *((turn_error(End("failed", 0, code)).status, code) for code in TURN_FAULTS),
)


class Replies(Collector):
    def __init__(self) -> None:
        self._counts = Counter({(status, code, ""): 0 for status, code in _WITHOUT_A_KEY})

    def expect(self, keys: Iterable[str]) -> None:
        """Starts the series that an alert would read at 0."""
        self._counts.update({(status, code, key): 0 for key in keys for status, code in _WITH_A_KEY})

    def count(self, status: int, code: str, key: str = "") -> None:
        self._counts[status, code, key] += 1

    def collect(self) -> Iterator[Metric]:
        yield total("requests", "The API's replies.", self._counts, "status", "code", "key")
