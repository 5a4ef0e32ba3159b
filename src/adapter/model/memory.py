"""Counts the bytes that requests and turns keep in memory, for the process and for each key."""

import asyncio
import gc
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from sys import getsizeof
from types import FrameType, FunctionType, ModuleType
from typing import Any, Literal, Self

import msgspec

from adapter.model.errors import ApiError

Part = Literal["request", "stored", "output"]
"""What the caller sent, what was read from the store for it, and what its engine has sent."""
# What a turn or a stream takes before any of its text.
REQUEST_BYTES = 16 * 1024
# Up to this size a reservation may use the last eighth of a bound, so large ones never shut it out.
SMALL_BYTES = 1 << 20
WAIT_SECONDS = 0.05
_SHARED_BY_ALL = (type, ModuleType, FunctionType, FrameType, asyncio.Future, asyncio.AbstractEventLoop)


class NoMemory(ApiError):
    """The process, or the key's share of it, is full."""


class Reservation:
    """What one request keeps, with its turn and that turn's readers. It is freed when the last lets go."""

    __slots__ = ("_budget", "_parts", "_users", "counted", "id", "key", "total", "turn_body_bytes")

    def __init__(self, budget: "MemoryBudget | None" = None, key: str = "", its_id: str = "") -> None:
        """With no budget nothing is counted."""
        self.key = key
        self.id = its_id
        self.total = 0
        self.counted = 0
        """How much of the total the budget is charged."""
        self.turn_body_bytes = 0
        """The size in which the body that started its turn was sent, once one has. -1 if undeclared."""
        self._budget = budget
        self._parts: dict[Part, int] = {}
        self._users = 0

    @property
    def ceiling(self) -> float:
        """The most that a thread's history, or what a connector keeps, may take."""
        return self._budget.bounds()[2] if self._budget else float("inf")

    def part(self, part: Part) -> int:
        return self._parts.get(part, 0)

    def set(self, part: Part, size: int, *, always: bool = False) -> None:
        """Says how much a part takes. Raises `NoMemory` if that does not fit, unless `always`."""
        if more := size - self._parts.get(part, 0):
            if budget := self._budget:
                budget.charge(self, self.total + more, may_refuse=more > 0 and not always)
            self.total += more
            self._parts[part] = size

    async def grow(self, part: Part, size: int) -> None:
        """As `set`, for what cannot be refused: it waits until that fits."""
        while self._budget and not self._budget.lets_grow(self, self.total - self.part(part) + size):
            await asyncio.sleep(WAIT_SECONDS)
        self.set(part, size, always=True)

    def keep(self) -> Self:
        self._users += 1
        return self

    def release(self, *_: object) -> None:
        self._users -= 1
        if not self._users and (budget := self._budget):
            self._budget = None
            budget.forget(self)

    __enter__, __exit__ = keep, release


class MemoryBudget:
    """All of a process's reservations. The store's threads charge it too, as they read."""

    def __init__(self, bounds: Callable[[], tuple[int, int, int]]) -> None:
        """`bounds` gives the process's, one key's and the ceiling, as the config has them at that moment."""
        self.bounds = bounds
        self.used = 0
        self.refusals: Counter[str] = Counter()
        """By the setting that was reached."""
        self._by_key: dict[str, int] = {}
        self._reservations: dict[str, Reservation] = {}
        self._overdrawn: dict[str, Reservation] = {}
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[Reservation]:
        return iter(self._reservations.values())

    def reservation(self, key: str, its_id: str) -> Reservation:
        """That of a request, or of the response that has its id. Keep it before the next await."""
        if its_id not in self._reservations:
            self._reservations[its_id] = Reservation(self, key, its_id)
        return self._reservations[its_id]

    def charge(self, reservation: Reservation, size: int, *, may_refuse: bool) -> None:
        with self._lock:
            if self._reservations.get(reservation.id) is reservation:  # else it was freed during a read
                more, passed = self._growth(reservation, size)
                if passed and may_refuse:
                    raise self._refusal(passed)
                self._add(reservation, more)

    def lets_grow(self, reservation: Reservation, size: int) -> bool:
        """Whether it may grow. One of each key may pass the bounds, or turns would wait for each other."""
        fits = size <= SMALL_BYTES or not self._growth(reservation, size)[1]
        return fits or self._overdrawn.setdefault(reservation.key, reservation) is reservation

    def forget(self, reservation: Reservation) -> None:
        with self._lock:
            self._add(reservation, -reservation.counted)
            del self._reservations[reservation.id]
        if self._overdrawn.get(reservation.key) is reservation:
            del self._overdrawn[reservation.key]

    def _add(self, reservation: Reservation, more: int) -> None:
        reservation.counted += more
        self.used += more
        self._by_key[reservation.key] = self._by_key.get(reservation.key, 0) + more

    def _growth(self, reservation: Reservation, size: int) -> tuple[int, str]:
        """How much more the reservation would be charged, and the setting that this would pass, if any.

        Whatever the other limits allow must fit an idle process. So none is charged more than most of a
        key's share, and a large one always fits beside a few small ones.
        """
        of_process, of_key, _ = self.bounds()
        more = min(size, min(of_process, of_key) * 3 // 4) - reservation.counted
        eighths = 8 if size <= SMALL_BYTES else 7
        if more <= 0 or (size > SMALL_BYTES and self.used - reservation.counted <= SMALL_BYTES):
            return more, ""
        if of_key < of_process and self._by_key.get(reservation.key, 0) + more > of_key * eighths // 8:
            return more, "key_in_flight_bytes"
        return more, "in_flight_bytes" if self.used + more > of_process * eighths // 8 else ""

    def _refusal(self, setting: str) -> NoMemory:
        self.refusals[setting] += 1
        headers = {"retry-after": "1"}
        if setting == "in_flight_bytes":
            message = "This server holds as much in memory as it may. Try again."
            return NoMemory(503, "server_busy", message, headers=headers)
        message = (
            f"This key's open requests hold all that `key_in_flight_bytes` of {self.bounds()[1]} allows. "
            "Let some end, and try again."
        )
        return NoMemory(429, "rate_limit_exceeded", message, headers=headers)


def memory_of(value: Any, apart: tuple[type, ...] = (), seen: set[int] | None = None) -> int:
    """About how many bytes the value takes, with all that it refers to, a paused generator's variables too.

    It stops at the types that are `apart`, and at the ids in `seen`, to which it adds.
    """
    apart, seen = apart + _SHARED_BY_ALL, set() if seen is None else seen
    size, values = 0, [value]
    while values:
        if id(value := values.pop()) in seen or isinstance(value, apart):
            continue
        seen.add(id(value))
        size += getsizeof(value)
        if isinstance(value, msgspec.Struct):  # the collector may know nothing of its fields
            values += msgspec.structs.astuple(value)
        elif type(value) is dict:
            values += (*value, *value.values())
        elif type(value) is not str:
            values += gc.get_referents(value)
    return size
