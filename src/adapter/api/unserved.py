"""OpenAI's routes that the adapter does not have, and what to use instead."""

from adapter.model.errors import ApiError

_INSTEAD = {
    "/responses/input_tokens": (
        "Tokens cannot be counted ahead, since an agent's own prompt is hidden. Read a response's `usage`."
    ),
    "/responses/compact": "This base URL has no compaction. Use /v1 or /agent/{agent}.",
    "/conversations": (
        "Conversations are not served. Continue with `previous_response_id` or `x-thread-id`, "
        "and list them with GET /threads."
    ),
}


def unserved(path: str) -> ApiError | None:
    """For a path that has no route of its own."""
    for route, instead in _INSTEAD.items():
        if f"{route}/" in f"{path}/":
            return ApiError(404, "unknown_route", instead)
    return None
