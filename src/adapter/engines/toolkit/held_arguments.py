"""Bounds the arguments that a connector collects. The driver counts a call only once it is whole."""

from adapter.engines.answer.crowding import most_events
from adapter.engines.errors import EngineError


class HeldArguments:
    def __init__(self, output_bytes: int) -> None:
        self._limit = output_bytes
        self._characters = self._fragments = 0

    def count(self, fragment: str) -> None:
        self._characters += len(fragment)
        self._fragments += 1
        if self._characters > self._limit or self._fragments > most_events(self._limit):
            raise EngineError(
                f"the arguments of the turn's calls are past limits.output_bytes ({self._limit})"
            )
