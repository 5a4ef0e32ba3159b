"""OpenAI's error object."""

from typing import Any

from adapter.model.errors import ApiError
from adapter.model.journal import End

_TYPES = {401: "authentication_error", 403: "permission_error", 424: "server_error", 429: "rate_limit_error"}


def error_object(error: ApiError) -> dict[str, Any]:
    kind = _TYPES.get(error.status, "server_error" if error.status >= 500 else "invalid_request_error")
    return {"message": error.message, "type": kind, "param": error.param, "code": error.code}


def turn_error(end: End) -> ApiError:
    """Clients repeat any 5xx, which is safe only if the agent's tools cannot have run."""
    if end.code == "upstream_unreachable":
        return ApiError(502, end.code, end.message)
    if end.code == "invalid_attachment":
        return ApiError(400, end.code, end.message)
    return ApiError(424, end.code, end.message, headers={"x-should-retry": "false"})


def stream_error(end: End) -> dict[str, Any]:
    """A stream has no status left to say "do not repeat this", so the type says it.

    The Vercel AI SDK posts again after an early error, unless the type holds a word such as "invalid".
    """
    error = turn_error(end)
    return error_object(error) | ({"type": "invalid_result_error"} if error.status == 424 else {})
