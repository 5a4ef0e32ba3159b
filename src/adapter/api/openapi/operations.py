"""What each route takes and gives, under one base."""

from dataclasses import dataclass, field

from adapter.api.openapi import requests
from adapter.api.openapi.shapes import BOOLEAN, OBJECT, STRING, UUID, Schema, described, one_of, ref
from adapter.api.routes.files import MOST_LISTED, PURPOSES
from adapter.wire.bases import Base
from adapter.wire.reading.fields import IDEMPOTENCY_KEY_CHARACTERS


@dataclass(frozen=True, slots=True)
class Operation:
    name: str
    summary: str
    reply: Schema | None
    """None is a file's own bytes."""
    query: dict[str, Schema] = field(default_factory=dict)
    headers: dict[str, Schema] = field(default_factory=dict)
    body: Schema | None = None
    body_type: str = "application/json"
    events: str | None = None
    """The schema of each event, if the reply can be a stream."""
    reply_headers: tuple[str, ...] = ()
    errors: tuple[int, ...] = ()
    has_user: bool = True


REQUIRED_QUERY = ("q",)
_OF_RESPONSE = ("x-response-id", "x-thread-id")
OF_TURN = (*_OF_RESPONSE, "x-adapter-ignored")
_TURN_ERRORS = (403, 409, 413, 424, 429, 502)
_TURN_HEADERS = {
    "x-thread-id": described("Continue this thread, from an earlier reply's header.", UUID),
    "Idempotency-Key": described(
        "Within 24 hours, the same key and request give the first response again, and the engine runs once.",
        maxLength=IDEMPOTENCY_KEY_CHARACTERS,
    ),
}
_ORDER = described("Oldest or newest first.", one_of("asc", "desc"), default="desc")
_REPLAY = {
    "stream": described(
        "Replay the events, then follow the turn. It works for 24 hours after the end.", BOOLEAN
    ),
    "starting_after": described(
        "Stream only the events after this sequence number.", {"type": "integer", "minimum": -1}
    ),
}
_DAYS = {
    "from": described("The first UTC day.", format="date"),
    "to": described("The last UTC day.", format="date"),
}


def _paging(default: int = 20, most: int = 100) -> dict[str, Schema]:
    limit = described(
        "The size of a page.", {"type": "integer", "minimum": 1, "maximum": most}, default=default
    )
    return {"limit": limit, "after": described("The `last_id` of the page before.")}


def operations(base: Base) -> dict[tuple[str, str], Operation]:
    """Describes each operation, by its method and its path below the base."""

    def turn(name: str, summary: str, body: Schema, reply: str, events: str) -> Operation:
        return Operation(
            name,
            summary,
            ref(reply),
            headers=_TURN_HEADERS,
            body=body,
            events=events,
            reply_headers=OF_TURN,
            errors=_TURN_ERRORS,
        )

    cancelled = ref("FlaggedResponse" if base.cancel_reports_flag else "Response")
    return {
        ("POST", "/responses"): turn(
            "createResponse", "Run a turn", requests.response_request(base), "Response", "ResponseEvent"
        ),
        ("POST", "/chat/completions"): turn(
            "createChatCompletion",
            "Run a turn, as Chat Completions",
            requests.chat_request(base),
            "ChatCompletion",
            "ChatEvent",
        ),
        ("GET", "/responses/{response_id}"): Operation(
            "getResponse",
            "Read a response, or resume its stream",
            ref("Response"),
            _REPLAY,
            events="ResponseEvent",
            reply_headers=_OF_RESPONSE,
            errors=(410,),
        ),
        ("DELETE", "/responses/{response_id}"): Operation(
            "deleteResponse", "Delete a response and its prompt", ref("Deleted"), reply_headers=_OF_RESPONSE
        ),
        ("GET", "/responses/{response_id}/input_items"): Operation(
            "listInputItems",
            "List the messages that led to a response",
            ref("InputItems"),
            {**_paging(), "order": _ORDER} if base.pages_input_items else {},
            reply_headers=_OF_RESPONSE,
        ),
        ("POST", "/responses/{response_id}/cancel"): Operation(
            "cancelResponse", "Stop a turn, and keep its text so far", cancelled, reply_headers=_OF_RESPONSE
        ),
        ("GET", "/models"): Operation("listModels", "List the key's agents", ref("Models"), has_user=False),
        ("GET", "/models/{model}"): Operation("getModel", "Read one agent", ref("Model"), has_user=False),
        ("GET", "/usage"): Operation(
            "getUsage", "Count an end user's responses and tokens", ref("Usage"), _DAYS
        ),
        ("GET", "/spending"): Operation(
            "getSpending",
            "Read a key's totals and what is left of its limits",
            ref("Spending"),
            errors=(403,),
            has_user=False,
        ),
        ("GET", "/search"): Operation(
            "searchMessages",
            "Find an end user's messages",
            ref("Messages"),
            {
                "q": described(
                    "The words that a message must all hold. Text, never query syntax.", minLength=1
                ),
                **_paging(),
            },
        ),
        ("GET", "/threads"): Operation(
            "listThreads", "List an end user's threads, newest first", ref("Threads"), _paging()
        ),
        ("GET", "/threads/{thread_id}"): Operation("getThread", "Read a thread", ref("Thread")),
        ("POST", "/threads/{thread_id}"): Operation(
            "updateThread",
            "Set a thread's title or metadata",
            ref("Thread"),
            body=requests.THREAD_LABEL,
            errors=(413,),
        ),
        ("DELETE", "/threads/{thread_id}"): Operation("deleteThread", "Delete a thread", ref("Deleted")),
        ("GET", "/threads/{thread_id}/items"): Operation(
            "listThreadItems",
            "List all that was said and done in a thread",
            ref("ThreadItems"),
            {**_paging(), "order": _ORDER},
        ),
        ("POST", "/responses/compact"): Operation(
            "compactResponse",
            "Get a handle that stands for a conversation so far",
            ref("CompactedResponse"),
            headers=_TURN_HEADERS,
            body=requests.compact_request(base),
            reply_headers=OF_TURN,
            errors=(403, 409, 413, 424),
        ),
        ("POST", "/files"): Operation(
            "uploadFile",
            "Upload a file",
            ref("File"),
            body=ref("Upload"),
            body_type="multipart/form-data",
            errors=(413, 429),
        ),
        ("GET", "/files"): Operation(
            "listFiles",
            "List an end user's uploads",
            ref("Files"),
            {
                **_paging(MOST_LISTED, MOST_LISTED),
                "order": _ORDER,
                "purpose": described(f"Only this purpose: {', '.join(PURPOSES)}.", STRING),
            },
        ),
        ("GET", "/files/{file_id}"): Operation("getFile", "Read a file's details", ref("File")),
        ("DELETE", "/files/{file_id}"): Operation("deleteFile", "Delete a file", ref("Deleted")),
        ("GET", "/files/{file_id}/content"): Operation("getFileContent", "Download a file", None),
        ("GET", "/containers/{container_id}/files/{file_id}/content"): Operation(
            "getContainerFileContent", "Download a file that the agent made", None
        ),
        ("GET", "/healthz"): Operation(
            "getHealth", "Whether the process is up", ref("Health"), has_user=False
        ),
        ("GET", "/readyz"): Operation(
            "getReadiness", "Whether it can take turns", ref("Health"), errors=(503,), has_user=False
        ),
        ("GET", "/openapi.json"): Operation("getOpenApi", "This document", OBJECT, has_user=False),
    }
