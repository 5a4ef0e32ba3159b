"""Why a turn ended, in words for its caller and in words for the log."""

import time
from dataclasses import dataclass

from adapter.engines.errors import (
    BadAttachment,
    EngineError,
    EngineTimeout,
    HttpError,
    SessionLost,
    Unreachable,
)
from adapter.model.journal import End, Status, interrupted

DETAIL_CHARACTERS = 4096


@dataclass(frozen=True, slots=True)
class Ending:
    status: Status
    code: str = ""
    message: str = ""
    detail: str = ""
    from_engine: bool = False
    """The detail may hold the engine's own words."""
    engine_may_run: bool = False

    def entry(self, *, expose_errors: bool = False) -> End:
        exposed = expose_errors and self.from_engine
        message = f"{self.message} Cause: {self.detail}" if exposed else self.message
        return End(self.status, time.time(), self.code, message)


COMPLETED = Ending("completed")
CANCELLED = Ending("cancelled", engine_may_run=True)
_FAILED = "The agent's engine failed. Its tools may have run; send the message again if that is safe."


def engine_said(message: str) -> Ending:
    return Ending("failed", "upstream_error", _FAILED, _storable(message), from_engine=True)


def engine_error(error: EngineError) -> Ending:
    if isinstance(error, BadAttachment):
        return Ending("failed", "invalid_attachment", _storable(str(error)))
    code, message, may_run = "upstream_error", _FAILED, True
    if isinstance(error, Unreachable):
        code, message, may_run = (
            "upstream_unreachable",
            "The agent's engine cannot be reached. Try again.",
            False,
        )
    elif isinstance(error, SessionLost):
        message = "The agent's engine has lost this thread's session. Send a message in a new thread."
        code, may_run = "session_lost", False
    elif isinstance(error, EngineTimeout):
        code, message = "upstream_timeout", "The agent's engine took too long. Its tools may have run."
    elif isinstance(error, HttpError):
        may_run = error.status >= 500
    return Ending("failed", code, message, _storable(str(error)), from_engine=True, engine_may_run=may_run)


def cut_short(detail: str) -> Ending:
    end = interrupted(0)
    return Ending("failed", end.code, end.message, detail, engine_may_run=True)


def store_error(error: Exception) -> Ending:
    message = "The turn could not be stored, so it does not count. The agent's tools may have run."
    return Ending("failed", "store_unavailable", message, _storable(str(error)), engine_may_run=True)


def own_fault(error: Exception) -> Ending:
    message = "The adapter failed during this turn. The agent's tools may have run."
    return Ending("failed", "internal_error", message, _storable(repr(error)), engine_may_run=True)


def _storable(detail: str) -> str:
    return str(detail)[:DETAIL_CHARACTERS].encode(errors="replace").decode()
