"""Puts the document together from the routes that are served."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from adapter.api.auth.credentials import KEY_HEADERS
from adapter.api.openapi import replies, requests
from adapter.api.openapi.operations import OF_TURN, REQUIRED_QUERY, Operation, operations
from adapter.api.openapi.shapes import STRING, UUID, Schema, described, either, one_of, record, ref
from adapter.wire.bases import Base


@dataclass(frozen=True, slots=True)
class Group:
    """The routes under one prefix."""

    name: str
    prefix: str
    routes: Mapping[str, dict[str, Any]]
    """By path, then by method."""
    base: Base
    needs_key: bool = True


_IN_PATH = {
    "agent": "The agent's name.",
    "model": "The agent's name.",
    "response_id": "`resp_<uuid>` or the bare UUID.",
    "thread_id": "From `x-thread-id`, or the list of threads.",
    "container_id": "From a `container_file_citation`.",
    "file_id": "A UUID, with or without `file-` before it.",
}
_RUN_ID = described("Without `user`, the end user is `wf:` and this.")
_REPLY_HEADERS = {
    "x-request-id": described("Names this request in the log."),
    "x-response-id": described("The response's id."),
    "x-thread-id": described("The response's thread.", UUID),
    "x-adapter-ignored": described("The fields that were sent and had no effect, with commas between."),
    "x-should-retry": described("`false` where the agent's tools may have run."),
    "retry-after": described("Seconds to wait."),
}
_CONNECTION_ERRORS = (408, 431)
_KEYED_ERRORS = (400, 401, 404, 429, 503)
_ERRORS: dict[int, tuple[str, tuple[str, ...]]] = {
    400: ("The request is malformed. `param` names the field.", ()),
    401: ("The key is missing or wrong.", ()),
    403: ("A rule refuses the request.", ()),
    404: ("It does not exist, or belongs to another key or `user`.", ()),
    408: ("The headers or the body came too slowly.", ()),
    409: ("The thread is running a turn, or the `Idempotency-Key` was used with another body.", ()),
    410: ("The events are too old to replay.", ()),
    413: ("The body or a file is too large.", ()),
    415: ("The body is not plain, and its `Content-Encoding` is neither gzip nor zstd.", ()),
    424: ("The engine failed, and its tools may have run.", (*OF_TURN, "x-should-retry")),
    429: ("A limit is used up.", ("retry-after",)),
    431: ("The URL and the headers are too large.", ()),
    502: ("The engine was never reached, so a retry is safe.", OF_TURN),
    503: ("The store is unavailable, or the server is full or shutting down.", ("retry-after",)),
}


def document(groups: Iterable[Group]) -> Schema:
    paths: Schema = {}
    for group in groups:
        known = operations(group.base)
        for path, methods in group.routes.items():
            paths[group.prefix + path] = {
                method.lower(): _operation(group, path, known[method, path])
                for method in methods
                if method != "HEAD"
            }
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "responses-adapter",
            "version": version("responses-adapter"),
            "description": (
                "Agent engines behind OpenAI's stateful Responses API, under three base URLs. "
                "Each `/responses` also takes a WebSocket, whose messages are the POST's body with the "
                "`type` `response.create`, and its stream's events."
            ),
        },
        "security": [{"key": []}, *({name: []} for name in KEY_HEADERS)],
        "paths": paths,
        "components": {
            "securitySchemes": {
                "key": {"type": "http", "scheme": "bearer"},
                **{name: {"type": "apiKey", "in": "header", "name": name} for name in KEY_HEADERS},
            },
            "schemas": requests.SCHEMAS | replies.schemas(),
            "headers": {name: _described(schema) for name, schema in _REPLY_HEADERS.items()},
            "responses": {
                f"Error{status}": _reply(description, {"application/json": {"schema": ref("Error")}}, headers)
                for status, (description, headers) in _ERRORS.items()
            },
        },
    }


def _operation(group: Group, path: str, operation: Operation) -> Schema:
    errors = {*operation.errors, *_CONNECTION_ERRORS, *(_KEYED_ERRORS if group.needs_key else ())}
    errors |= {415} if operation.body else set()
    described = {
        "operationId": f"{group.name}_{operation.name}",
        "summary": operation.summary,
        "tags": [group.name],
        "parameters": _parameters(group.prefix + path, operation),
        "responses": {
            "200": _reply("Done.", _content(operation), operation.reply_headers),
            **{str(status): {"$ref": f"#/components/responses/Error{status}"} for status in sorted(errors)},
        },
    }
    if operation.body:
        body = {"required": True, "content": {operation.body_type: {"schema": operation.body}}}
        described["requestBody"] = body
    return described if group.needs_key else described | {"security": []}


def _parameters(path: str, operation: Operation) -> list[Schema]:
    places = {
        "path": {name: described(_IN_PATH[name]) for name in re.findall(r"{(\w+)}", path)},
        "query": operation.query | ({"user": requests.USER} if operation.has_user else {}),
        "header": operation.headers | ({"x-workflow-run-id": _RUN_ID} if operation.has_user else {}),
    }
    return [
        {"name": name, "in": place, **_presence(name, place), **_described(schema)}
        for place, schemas in places.items()
        for name, schema in schemas.items()
    ]


def _presence(name: str, place: str) -> Schema:
    if place == "path" or name in REQUIRED_QUERY:
        return {"required": True}
    return {"allowEmptyValue": True} if place == "query" else {}  # an empty value counts as none


def _content(operation: Operation) -> Schema:
    if operation.reply is None:
        return {"*/*": {"schema": described("The bytes, under the file's own media type.", format="binary")}}
    content = {"application/json": {"schema": operation.reply}}
    if operation.events:
        as_json = STRING | {"contentMediaType": "application/json", "contentSchema": ref(operation.events)}
        data = either(as_json, described("After the last event.", one_of("[DONE]")))
        event = described("One event of the reply to `stream`.", record({"data": data}, {"event": STRING}))
        content["text/event-stream"] = {"schema": event}
    return content


def _reply(description: str, content: Schema, headers: tuple[str, ...]) -> Schema:
    named = {name: {"$ref": f"#/components/headers/{name}"} for name in ("x-request-id", *headers)}
    return {"description": description, "headers": named, "content": content}


def _described(schema: Schema) -> Schema:
    rest = {name: value for name, value in schema.items() if name != "description"}
    return {"description": schema["description"], "schema": rest}
