"""Whether an error in copying a session for a fork should fail the turn, or have it reseeded."""

from adapter.engines.errors import ConnectionLost, EngineError, HttpError, Unreachable


def is_momentary(error: EngineError) -> bool:
    """Such an error fails the turn, since a retry can get the state that a reseed would lose for good."""
    if isinstance(error, HttpError):
        return error.status in (429, 503)
    return isinstance(error, Unreachable | ConnectionLost)
