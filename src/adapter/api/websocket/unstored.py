"""Which of a socket's `store: false` responses can still be continued."""

from adapter.model.errors import ApiError
from adapter.wire.responses.socket import Envelope


class Unstored:
    """The store keeps them until the socket closes, but a failed continuation evicts its parent."""

    def __init__(self) -> None:
        self._stream_ids: dict[str, str | None] = {}
        self._evicted: set[str] = set()

    def add(self, response_id: str, asked: Envelope) -> None:
        self._stream_ids[response_id] = asked.stream_id

    def check(self, asked: Envelope) -> None:
        if asked.previous_id in self._evicted:
            raise previous_not_found()

    def failed(self, asked: Envelope) -> None:
        """Evicts the request's parent, unless that has another `stream_id`."""
        parent = asked.previous_id
        if parent in self._stream_ids and self._stream_ids[parent] == asked.stream_id:
            self._evicted.add(parent)


def previous_not_found() -> ApiError:
    message = (
        "No such response for this key and `user`. One with `store: false` lasts until its socket closes or "
        "a turn that continues it fails. Send the whole conversation, without `previous_response_id`."
    )
    return ApiError(400, "previous_response_not_found", message, "previous_response_id")
