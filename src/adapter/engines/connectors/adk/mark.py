"""Where a turn ends among its session's events. The memo keeps it, for the forks that may start there."""

import zlib
from typing import Any

import msgspec

from adapter.engines.toolkit.loose_json import Json, as_object, objects, string
from adapter.model.pieces import pieces_of

USER = "user"
ABORTED = "INVOCATION_ABORTED"
MOST_UNHEARD = 8


class Mark(msgspec.Struct, frozen=True, omit_defaults=True):
    invocation: str = ""
    """That of the last run from which an event came. Empty if no place is known."""
    event: str = ""
    """Its last whole event. The session does not keep partial ones."""
    unheard: tuple[int, ...] = ()
    """Checksums of the messages of later runs, which have sent no event: they were stopped, or failed."""

    @classmethod
    def of(cls, memo: Any) -> "Mark":
        return msgspec.convert(as_object(memo).get("mark", {}), cls)

    def with_message(self, content: Json) -> "Mark":
        """The mark of a run that has begun, until its first event."""
        if not self.invocation or len(self.unheard) == MOST_UNHEARD:
            return Mark()
        return Mark(self.invocation, self.event, (*self.unheard, _checksum(content)))

    def events_so_far(self, events: list[Json]) -> list[Json] | None:
        """A session's events as the turn left them. None if it is not sure which those are."""
        if (end := self._end_of_run(events)) is None:
            return None
        for checksum in self.unheard:
            if end == len(events) or _checksum(as_object(events[end].get("content"))) != checksum:
                return None
            end += 1  # no answer is taken: if this message was lost, it would be that of a later, equal one
            while end < len(events) and events[end].get("errorCode") and not _is_reply(events[end]):
                end += 1
        return events[:end]

    def _end_of_run(self, events: list[Json]) -> int | None:
        if not self.invocation:
            return None
        if found := [at for at, event in enumerate(events) if self.event and event.get("id") == self.event]:
            return _next_message(events, found[-1])
        # A later turn can go on with an invocation, so that alone names a run only if none has.
        own = [at for at, event in enumerate(events) if event.get("invocationId") == self.invocation]
        return end if own and own[-1] < (end := _next_message(events, own[0])) else None


def actions_of(event: Json) -> Json:
    return as_object(event.get("actions"))


def parts_of(event: Json) -> list[Json]:
    return objects(as_object(event.get("content")).get("parts"))


def _is_reply(event: Json) -> bool:
    return bool(parts_of(event)) and event.get("errorCode") != ABORTED


def _checksum(content: Json) -> int:
    checksum = 0
    for part in objects(content.get("parts")):
        told = string(part.get("text")) or string(as_object(part.get("functionResponse")).get("id"))
        for piece in pieces_of(told):
            checksum = zlib.crc32(piece.encode(), checksum)
    return checksum


def _next_message(events: list[Json], start: int) -> int:
    """Passes over what ADK adds unheard, such as the end of a cancelled run, or a summary."""
    for at in range(start + 1, len(events)):
        if events[at].get("author") == USER and not actions_of(events[at]).get("compaction"):
            return at
    return len(events)
