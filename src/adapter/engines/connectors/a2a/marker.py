"""Notes which task has taken a message, and gives the bookmarks by which another process joins it."""

from adapter.engines.connectors.a2a.servers.known import Recogniser
from adapter.engines.connectors.a2a.shapes import Result
from adapter.engines.connectors.a2a.trail import Place, Sending, Trail
from adapter.model.events import Bookmark


class Marker:
    def __init__(self, trail: Trail, sending: Sending, recogniser: Recogniser, *, lists: bool) -> None:
        """`lists` says that the agent gives a list of its tasks."""
        self.place = trail.places.get(sending.id)
        self._trail = trail
        self._sending = sending
        self._recogniser = recogniser
        self._lists = lists
        self._is_urgent: bool | None = None

    def first(self, result: Result) -> Bookmark | None:
        """Gives one for the first reply that names a task, unless that has stopped already."""
        if self._is_urgent is not None or not (task := result.task_id or result.id):
            return None
        if self.place is None:
            self.place = Place(task, result.context_id, may_forget=not self._trail.session_id)
            self._trail.places[self._sending.id] = self.place
        self._is_urgent = not self._is_found_without(result)
        return None if result.has_stopped else self._bookmark()

    def again(self, lines: dict[str, int]) -> Bookmark | None:
        """Gives one if the stream has shown something that the whole task would not."""
        if (place := self.place) is None:
            return None
        may_forget = place.may_forget and self._recogniser.may_forget
        if may_forget == place.may_forget and lines == place.lines:
            return None
        place.may_forget, place.lines = may_forget, lines
        return self._bookmark()

    @property
    def may_forget(self) -> bool:
        return bool(self.place and self.place.may_forget and self._recogniser.may_forget)

    def _bookmark(self) -> Bookmark | None:
        outlives = self._recogniser.server.outlives_stream
        return self._trail.bookmark(is_urgent=bool(self._is_urgent)) if outlives else None

    def _is_found_without(self, first: Result) -> bool:
        """Whether the task would be found with no bookmark, and at little cost."""
        sending = self._sending
        if sending.paused:
            return len(self._trail.places) == 1
        holds_it = any(message.message_id == sending.id for message in first.history or ())
        return bool(self._lists and sending.context and (holds_it or sending.after is not None))
