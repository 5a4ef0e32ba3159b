"""How a run goes wrong. The messages are for the log, and may hold the engine's own words."""


class EngineError(Exception):
    """The run failed and may still be going, so the connector's `cancel` is called."""


class Unreachable(EngineError):
    """Nothing of this turn reached the engine, so a caller may safely try again."""


class EngineTimeout(EngineError):
    """The engine was silent, or the turn was running, for longer than the limit."""


class SessionLost(EngineError):
    """The engine does not know the session. Raise it before any event, and the turn is reseeded."""


class BadAttachment(EngineError):
    """A file is of no use to this engine. Raise it before any request; the caller is shown the message."""


class HttpError(EngineError):
    """The engine answered with a status other than 2xx."""

    def __init__(self, status: int, body: str) -> None:
        super().__init__(f"HTTP {status}: {body}")
        self.status = status
        self.body = body
