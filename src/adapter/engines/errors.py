"""How a run goes wrong. The messages are for the log, and may hold the engine's own words."""

from collections.abc import Sequence

from adapter.engines import long_errors


class EngineError(Exception):
    """The run failed and may still be going, so the connector's `cancel` is called."""


class Unreachable(EngineError):
    """Nothing of this turn reached the engine, so a caller may safely try again."""


class CannotConnect(Unreachable):
    """No connection to this server could be made, so another may do better."""


class NoCredentials(Unreachable):
    """The agent's `auth` gave nothing to send. That says nothing of the engine's servers."""


class ConnectionLost(EngineError):
    """The connection broke, or could not be made again. The run may go on, so `rejoin` is called."""


class RunNotFound(EngineError):
    """`rejoin` has found no run of this turn in the engine."""


class EngineTimeout(EngineError):
    """The engine was silent, or the turn was running, for longer than the limit."""


class SessionLost(EngineError):
    """The engine does not know the session. Raise it before any event, and the turn is reseeded."""


class SessionGone(SessionLost):
    """The engine has said so outright, so there is nothing left to delete."""


class NoDeleteCall(EngineError):
    """The engine has no way to delete a thing. Its id is kept, so that an erasure can name it."""

    def __init__(self, why: str = "the engine has no call that deletes it") -> None:
        super().__init__(why)


class BadAttachment(EngineError):
    """A file is of no use to this engine. Raise it before any request; the caller is shown the message."""


class AnswerRewritten(EngineError):
    """The engine replaced or withdrew text that a stream had been sent."""

    def __init__(self, steps: Sequence[str] = ()) -> None:
        """`steps` wrote the finished messages among that text. An agent that names none is the step ""."""
        writers = ", ".join(f"the step {step[:80]!r}" if step else "the agent" for step in steps[:8])
        learnt = f" From now on the text of {writers} is held until the turn ends." if steps else ""
        super().__init__(
            f"the engine replaced or withdrew text that had been streamed.{learnt} "
            'Set `answer = "final"` on this agent to hold all its text'
        )
        self.steps = steps


class TooLarge(EngineError):
    """One event, or one whole reply, is past `limits.upstream_event_bytes`, or a file is past its limit."""


class ErrorInStream(EngineError):
    """The reply told of an error in a form that is not its protocol's own."""

    def __init__(self, said: bytes) -> None:
        super().__init__(f"the reply holds an error: {long_errors.held(said)}")


class InvalidOutput(EngineError):
    """The run ended, and its result does not fit the caller's strict schema. The caller is told where."""


class HttpError(EngineError):
    """The engine answered with a status other than 2xx."""

    def __init__(self, status: int, body: str) -> None:
        super().__init__(f"HTTP {status}: {body}")
        self.status = status
        self.body = body


class Refused(HttpError):
    """The engine turned the turn's first request away, with a status which shows that it started nothing."""

    def __init__(self, status: int, body: str, retry_after: str = "") -> None:
        super().__init__(status, body)
        self.retry_after = retry_after
