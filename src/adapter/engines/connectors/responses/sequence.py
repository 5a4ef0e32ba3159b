"""Puts a stream's events in the order of their numbers, and drops those that come twice."""

from collections import deque

from adapter.engines.connectors.responses.shapes import Sent

MOST_HELD = 4
_REMEMBERED = 1024
Frame = tuple[str, Sent]


class Sequence:
    """Many servers number badly. At the first sign of that, events are taken as they come."""

    def __init__(self) -> None:
        self._trusted = True
        self._next = 0
        self._recent: deque[int] = deque(maxlen=_REMEMBERED)  # their hashes
        self._early: dict[int, tuple[Frame, int]] = {}

    def take(self, name: str, sent: Sent, data: bytes) -> list[Frame]:
        """The events that can be read now."""
        number, frame = sent.sequence_number, (name, sent)
        if not self._trusted or type(number) is not int:
            return [*self.rest(), frame] if self._early else [frame]
        if not self._recent:
            self._next = number
        mark = hash(data)
        if number == self._next:
            ready = [frame]
            self._recent.append(mark)
            while (number := number + 1) in self._early:
                frame, mark = self._early.pop(number)
                ready.append(frame)
                self._recent.append(mark)
            self._next = number
            return ready
        if number < self._next:
            # One event alone does not show that the numbers move, and a model may repeat a token.
            known = max(self._next - number, 2) <= len(self._recent)
            if known and self._recent[number - self._next] == mark:
                return []
        elif number not in self._early:
            self._early[number] = frame, mark
            return [] if len(self._early) <= MOST_HELD and not _is_last(name, sent) else self.rest()
        elif self._early[number][1] == mark:
            return []
        return [*self.rest(), frame]

    def rest(self) -> list[Frame]:
        """Stops waiting for the events that are missing."""
        early, self._early, self._trusted = self._early, {}, False
        return [early[number][0] for number in sorted(early)]


def _is_last(name: str, sent: Sent) -> bool:
    kind = (sent.type or name).removeprefix("response.")
    return kind in ("completed", "done", "failed", "incomplete", "cancelled", "error")
