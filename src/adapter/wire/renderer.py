"""What every front's stream shares: it turns journal entries into the protocol's events."""

import weakref

from msgspec import Struct

from adapter.model.journal import End, Entry, Header
from adapter.wire.output import Listener, Output


class Renderer(Listener):
    """A subclass hears the items, and adds to `_events`. Whoever sends the events encodes them."""

    heartbeat: Struct | None = None
    """The event for a stream that has been silent, if its client would not count a comment."""
    is_lost = False
    """It cannot tell what its client has had, so it says no more until `give_up` or the journal's end."""
    failure: End | None = None
    """The error with which it has ended its stream."""

    def __init__(self, header: Header) -> None:
        # In a cycle, a long answer would stay in memory until the collector next came by.
        self.output = Output(header, weakref.proxy(self))
        self._events: list[Struct] = []

    def render(self, entries: list[Entry]) -> list[Struct]:
        """The events for the journal's next entries. A long text in them is still the journal's own."""
        self.output.feed(entries)
        events, self._events = self._events, []
        return events

    def give_up(self) -> list[Struct]:
        """The last events of a stream that `is_lost`, while its turn goes on."""
        return []
