"""Which of a socket's `store: false` responses can still be continued."""

from adapter.model.errors import ApiError
from adapter.wire.responses.socket import Envelope


class Unstored:
    """The store keeps them until the socket closes, but a failed continuation evicts its parent."""

    def __init__(self) -> None:
        self._lanes: dict[str, str | None] = {}
        self._evicted: set[str] = set()

    def add(self, response_id: str, asked: Envelope) -> None:
        self._lanes[response_id] = asked.stream_id

    def check(self, asked: Envelope) -> None:
        if asked.previous_id in self._evicted:
            raise previous_not_found()

    def failed(self, asked: Envelope) -> None:
        """A fork from another lane leaves the parent to its own lane."""
        parent = asked.previous_id
        if parent in self._lanes and self._lanes[parent] == asked.stream_id:
            self._evicted.add(parent)


def previous_not_found() -> ApiError:
    message = (
        "No such response for this key and `user`. One with `store: false` lasts until its socket closes or "
        "a turn that continues it fails. Send the whole conversation, without `previous_response_id`."
    )
    return ApiError(400, "previous_response_not_found", message, "previous_response_id")
