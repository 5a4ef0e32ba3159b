"""Shares a process's checkers among the keys."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from adapter.schemas.checker import Checker, CheckerFailed
from adapter.schemas.protocol import Fault

CHECKERS = 8
CHECKERS_OF_A_KEY = 2
QUEUE_OF_A_KEY = 1000
QUEUE_SECONDS = 30
IDLE_SECONDS = 60


class Backlog(Exception):
    """The key's own checks are too many, or too slow, for it to add another."""


@dataclass(slots=True)
class _Lane:
    """One key's checks. Only its first few compete with other keys', so a key queues behind itself."""

    places: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(CHECKERS_OF_A_KEY))
    checks: int = 0


class Checkers:
    """Starts a checker when a check finds none idle, and stops each that has been idle for a while."""

    def __init__(self) -> None:
        self._places = asyncio.Semaphore(CHECKERS)
        self._lanes: dict[str, _Lane] = {}
        self._idle: dict[Checker, asyncio.TimerHandle] = {}

    async def check_schema(self, key: str, schema: dict[str, Any]) -> Fault | None:
        """Raises `Backlog` or `CheckerFailed`."""
        if key in self._lanes and self._lanes[key].checks >= QUEUE_OF_A_KEY:
            raise Backlog(f"{QUEUE_OF_A_KEY} of this key's strict schemas wait to be checked")
        async with self._place(key, QUEUE_SECONDS):
            return await self._check(schema, None)

    async def check_answer(self, key: str, schema: dict[str, Any], answer: str) -> Fault | None:
        """Checks an answer, however long the wait, since the agent has run. Raises `CheckerFailed`."""
        async with self._place(key, None):
            return await self._check(schema, answer)

    def close(self) -> None:
        """A busy checker stops when its check is cancelled."""
        for checker in list(self._idle):
            self._retire(checker)

    @contextlib.asynccontextmanager
    async def _place(self, key: str, seconds: float | None) -> AsyncIterator[None]:
        lane = self._lanes.setdefault(key, _Lane())
        lane.checks += 1
        try:
            try:
                async with asyncio.timeout(seconds):
                    await lane.places.acquire()
            except TimeoutError:
                raise Backlog(f"this key's other strict schemas kept its checkers for {seconds} s") from None
            try:
                async with self._places:
                    yield
            finally:
                lane.places.release()
        finally:
            lane.checks -= 1
            if not lane.checks:
                del self._lanes[key]

    async def _check(self, schema: dict[str, Any], answer: str | None) -> Fault | None:
        encoded = msgspec.json.encode(schema)
        if self._idle:
            checker, timer = self._idle.popitem()  # the latest, so that those of a burst run out
            timer.cancel()
            with contextlib.suppress(CheckerFailed):  # something may have killed it meanwhile
                return await self._check_on(checker, encoded, answer)
        return await self._check_on(Checker(), encoded, answer)

    async def _check_on(self, checker: Checker, schema: bytes, answer: str | None) -> Fault | None:
        try:
            return await checker.check(schema, answer)
        finally:
            if checker.is_spent:
                checker.stop()
            else:
                self._idle[checker] = asyncio.get_running_loop().call_later(
                    IDLE_SECONDS, self._retire, checker
                )

    def _retire(self, checker: Checker) -> None:
        self._idle.pop(checker).cancel()
        checker.stop()
