"""OpenAI's error object."""

from adapter.model.errors import ApiError
from adapter.model.journal import End
from adapter.wire.shapes import ErrorObject

_TYPES = {401: "authentication_error", 403: "permission_error", 424: "server_error", 429: "rate_limit_error"}


def error_object(error: ApiError) -> ErrorObject:
    kind = _TYPES.get(error.status, "server_error" if error.status >= 500 else "invalid_request_error")
    return ErrorObject(error.message, kind, error.param, error.code)


def may_be_repeated(end: End) -> bool:
    """Whether a failed turn surely ran no tool, and another try may well go better."""
    return end.code in ("upstream_unreachable", "upstream_rate_limited", "server_busy")


def turn_error(end: End) -> ApiError:
    """The reply for a failed turn. Clients repeat any 5xx, which is safe only if no tool can have run."""
    if end.code == "upstream_unreachable":
        return ApiError(502, end.code, end.message)
    if end.is_move:  # a retry joins the turn
        message = "This server no longer runs the turn, which goes on in another. Retry, or GET the response."
        return ApiError(503, end.code, message, headers={"retry-after": "1", "x-should-retry": "true"})
    if end.code == "server_busy":
        return ApiError(503, end.code, end.message, headers={"retry-after": "1"})
    if end.code == "upstream_rate_limited":
        wait = {"retry-after": end.retry_after} if end.retry_after else {}
        return ApiError(429, end.code, end.message, headers=wait)
    if end.code == "insufficient_quota":
        return ApiError(429, end.code, end.message, headers={"x-should-retry": "false"})
    if end.code in ("invalid_attachment", "context_length_exceeded"):
        return ApiError(400, end.code, end.message)
    return ApiError(424, end.code, end.message, headers={"x-should-retry": "false"})


def stream_error(end: End) -> ErrorObject:
    """The error in a failed turn's stream. With no status left to say "do not repeat this", the type says it.

    The Vercel AI SDK posts again after an early error, unless the type holds a word such as "invalid".
    """
    error = turn_error(end)
    shown = error_object(error)
    if error.status == 424 or end.is_move:
        shown.type, shown.message = "invalid_result_error", end.message
    return shown
