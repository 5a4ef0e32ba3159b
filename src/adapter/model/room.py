"""Counts the bytes that requests hold in memory, for the process and for each key."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Literal, Self

from adapter.model.errors import ApiError

Part = Literal["request", "body", "window", "decoded", "references", "history", "output", "reply", "file"]
# What a turn or a stream takes before any of its text.
REQUEST_BYTES = 16 * 1024
# A hold up to this size may use the last eighth of a bound, so large requests never shut out ordinary ones.
SMALL_BYTES = 1 << 20
WAIT_SECONDS = 0.05


class NoRoom(ApiError):
    """The process, or the key's share of it, is full."""


class Hold:
    """What one request holds, with its turn and that turn's readers. It is freed when the last lets go."""

    __slots__ = ("_counted", "_parts", "_room", "_total", "_users", "id", "key", "turn_body_bytes")

    def __init__(self, room: "Room | None" = None, key: str = "", hold_id: str = "") -> None:
        """With no room nothing is counted, as in a dry run."""
        self.key = key
        self.id = hold_id
        self.turn_body_bytes = 0
        """The size of the body that started its turn, once one has."""
        self._room = room
        self._parts: dict[Part, int] = {}
        self._total = self._counted = 0
        self._users = 0

    def part(self, part: Part) -> int:
        return self._parts.get(part, 0)

    def set(self, part: Part, size: int, *, begun: bool = False, beside: "Hold | None" = None) -> None:
        """Says how much a part takes, or raises `NoRoom`. Work that has `begun` is refused only if large.

        A request that needs another hold `beside` this one always fits while the two are alone.
        """
        if not (more := size - self._parts.get(part, 0)):
            return
        if more > 0 and (room := self._room):
            alone = beside and room.used == self._counted + beside._counted
            if not alone and not (begun and self._total + more <= SMALL_BYTES):
                room.check(self.key, self._counted, self._total + more)
        self._count(part, size)

    async def grow(self, part: Part, size: int) -> None:
        """As `set`, for what cannot be refused: it waits for room."""
        while self._room and not self._room.lets_grow(self, self._counted, self._total_with(part, size)):
            await asyncio.sleep(WAIT_SECONDS)
        self._count(part, size)

    def _total_with(self, part: Part, size: int) -> int:
        return self._total - self._parts.get(part, 0) + size

    def _count(self, part: Part, size: int) -> None:
        self._total, self._parts[part] = self._total_with(part, size), size
        if self._room:
            self._counted = self._room.recount(self.key, self._counted, self._total)

    def __enter__(self) -> Self:
        return self.keep()

    def __exit__(self, *_: object) -> None:
        self.release()

    def keep(self) -> Self:
        self._users += 1
        return self

    def release(self, *_: object) -> None:
        self._users -= 1
        if not self._users and (room := self._room):
            self._room = None
            room.forget(self, self._counted)


class Room:
    """Used from the event loop only."""

    def __init__(self, bounds: Callable[[], tuple[int, int]]) -> None:
        """`bounds` gives the process's and one key's, as the config has them at that moment."""
        self.used = 0
        self.refusals: Counter[str] = Counter()
        """By the setting that was reached."""
        self._bounds = bounds
        self._by_key: Counter[str] = Counter()
        self._holds: dict[str, Hold] = {}
        self._overdrawn: dict[str, Hold] = {}

    def __iter__(self) -> Iterator[Hold]:
        return iter(self._holds.values())

    def hold(self, key: str, hold_id: str) -> Hold:
        """The hold of a request, or of the response that has its id. Keep it before the next await."""
        if hold_id not in self._holds:
            self._holds[hold_id] = Hold(self, key, hold_id)
        return self._holds[hold_id]

    def check(self, key: str, counted: int, size: int) -> None:
        """Raises `NoRoom` unless a hold that has `counted` for so much can take `size`."""
        if (setting := self._passed(key, counted, size)) is None:
            return
        self.refusals[setting] += 1
        headers = {"retry-after": "1"}
        if setting == "in_flight_bytes":
            message = "This server holds as much in memory as it may. Try again."
            raise NoRoom(503, "server_busy", message, headers=headers)
        message = (
            f"This key's open requests hold all that `key_in_flight_bytes` of {self._bounds()[1]} allows. "
            "Let some end, and try again."
        )
        raise NoRoom(429, "rate_limit_exceeded", message, headers=headers)

    def lets_grow(self, hold: Hold, counted: int, size: int) -> bool:
        """One hold of each key may pass the bounds, or turns that fill them would wait for each other."""
        fits = size <= SMALL_BYTES or self._passed(hold.key, counted, size) is None
        return fits or self._overdrawn.setdefault(hold.key, hold) is hold

    def recount(self, key: str, counted: int, size: int) -> int:
        """Changes what one hold counts for, and returns that."""
        size = _weight(size, self._bounds())
        self.used += size - counted
        self._by_key[key] += size - counted
        return size

    def forget(self, hold: Hold, counted: int) -> None:
        self.recount(hold.key, counted, 0)
        del self._holds[hold.id]
        if self._overdrawn.get(hold.key) is hold:
            del self._overdrawn[hold.key]

    def _passed(self, key: str, counted: int, size: int) -> str | None:
        """The setting that leaves no room, if one does. The key's comes first, since it names the cause."""
        of_process, of_key = bounds = self._bounds()
        more, eighths = _weight(size, bounds) - counted, 8 if size <= SMALL_BYTES else 7
        if more <= 0:
            return None
        if of_key < of_process and self._by_key[key] + more > of_key * eighths // 8:
            return "key_in_flight_bytes"
        return "in_flight_bytes" if self.used + more > of_process * eighths // 8 else None


def _weight(size: int, bounds: tuple[int, int]) -> int:
    """Whatever the other limits allow must fit, so no hold counts for more than most of a key's share."""
    return min(size, min(bounds) * 3 // 4)
