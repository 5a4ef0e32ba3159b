"""Where a turn ends among its session's events. The memo keeps it, for the forks that may start there."""

from typing import Any

import msgspec

from adapter.engines.toolkit.loose_json import Json, as_object

USER = "user"


class Mark(msgspec.Struct, frozen=True, omit_defaults=True):
    invocation: str = ""
    """Empty until the run's first event, since nothing shows before then that the session has the prompt."""
    event: str = ""
    """The last whole event that was streamed. The session does not keep partial ones."""

    @classmethod
    def of(cls, memo: Any) -> "Mark":
        return msgspec.convert(as_object(memo).get("mark", {}), cls)

    def events_so_far(self, events: list[Json]) -> list[Json] | None:
        """A session's events as the turn left them. None if it is not sure which those are."""
        if not self.invocation:
            return None
        if found := [at for at, event in enumerate(events) if self.event and event.get("id") == self.event]:
            return events[: _end_of_turn(events, found[-1])]
        # A later turn can go on with an invocation, so that alone names a turn only if none has.
        own = [at for at, event in enumerate(events) if event.get("invocationId") == self.invocation]
        if own and own[-1] < (end := _end_of_turn(events, own[0])):
            return events[:end]
        return None


def actions_of(event: Json) -> Json:
    return as_object(event.get("actions"))


def _end_of_turn(events: list[Json], start: int) -> int:
    """Takes in what ADK adds unheard, such as the end of a cancelled run, or a summary after the answer."""
    for at in range(start + 1, len(events)):
        if events[at].get("author") == USER and not actions_of(events[at]).get("compaction"):
            return at
    return len(events)
