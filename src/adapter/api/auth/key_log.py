"""Logs which secrets are in use and which keys are refused, at rates that no caller can raise."""

import asyncio
import time
from collections import Counter
from typing import Protocol

import structlog

from adapter.api.auth.refusals import KeyRefused, Reason
from adapter.api.auth.source import Source

log = structlog.get_logger()
USE_SECONDS = 600
REFUSAL_SECONDS = 60
REFUSAL_LINES = 10


class Asker(Protocol):
    id: str

    @property
    def source(self) -> Source: ...


class KeyLog:
    """It outlasts reloads. It keeps only names from the config, so callers cannot make it grow."""

    def __init__(self) -> None:
        self._quiet_until: dict[tuple[str, str | None], float] = {}
        self._refusals: Counter[tuple[Reason, str | None]] = Counter()

    def used(self, asker: Asker, key: str, secret_id: str | None) -> None:
        now = time.monotonic()
        if now >= self._quiet_until.get((key, secret_id), now):
            self._quiet_until[key, secret_id] = now + USE_SECONDS
            log.info("key_used", key=key, secret_id=secret_id, **_origin(asker))

    def refused(self, asker: Asker, refusal: KeyRefused) -> None:
        """Each reason and key has lines of its own, so that a flood of one kind hides no other."""
        kind = refusal.reason, refusal.key
        self._refusals[kind] += 1
        if self._refusals[kind] == 1:
            asyncio.get_running_loop().call_later(REFUSAL_SECONDS, self._sum_up, *kind)
        if self._refusals[kind] <= REFUSAL_LINES:
            known = {"key": refusal.key, "secret_id": refusal.secret_id, "detail": refusal.detail}
            fields = {name: value for name, value in known.items() if value}
            log.warning("key_refused", reason=refusal.reason, **fields, **_origin(asker))

    def _sum_up(self, reason: Reason, key: str | None) -> None:
        if (count := self._refusals.pop((reason, key)) - REFUSAL_LINES) > 0:
            log.warning(
                "key_refusals_not_logged", reason=reason, count=count, **({"key": key} if key else {})
            )


def _origin(asker: Asker) -> dict[str, str]:
    source = asker.source
    return {"request_id": f"req_{asker.id}", "peer": source.peer, "client": source.client}
