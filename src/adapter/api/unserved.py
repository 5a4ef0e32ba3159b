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
    "/assistants": "The Assistants API is not served. Use POST /responses; GET /models lists the agents.",
    "/deployments": "Azure's deployment paths are not served. Use /responses, or the plain OpenAI client.",
    "/uploads": "Uploads in parts are not served. Use POST /files.",
    "/v1/completions": "Text completions are not served. Use POST /responses or /chat/completions.",
} | {
    f"/{name}": f"/{name} is not served: the adapter has only agents. Call a model provider for it."
    for name in ("audio", "batches", "embeddings", "fine_tuning", "images", "moderations", "vector_stores")
}


def unserved(path: str) -> ApiError | None:
    """The error that says what to use in place of a path, if it is one of OpenAI's."""
    for route, instead in _INSTEAD.items():
        if f"{route}/" in f"{path}/":
            return ApiError(404, "unknown_route", instead)
    return None
