"""Checks replies against the SDK's types and the stream's rules.

If OPENAI_SCHEMA names OpenAI's OpenAPI document, as it does in CI, they are checked against that too.
"""

import functools
import json
import os
from pathlib import Path

from jsonschema_rs import Draft202012Validator
from openai import types
from openai.types import chat, responses
from pydantic import TypeAdapter

TERMINAL = {
    "response.completed": ("completed",),
    "response.failed": ("failed",),
    "response.incomplete": ("cancelled", "incomplete"),
}
CODEX_HEARTBEAT = 'event: keepalive\ndata: {"type":"keepalive"}'
OBJECTS = {
    "response": (responses.Response, "Response"),
    "response.compaction": (responses.CompactedResponse, None),
    "chat.completion": (chat.ChatCompletion, "CreateChatCompletionResponse"),
    "chat.completion.chunk": (chat.ChatCompletionChunk, "CreateChatCompletionStreamResponse"),
    "model": (types.Model, "Model"),
    "file": (types.FileObject, "OpenAIFile"),
}
EVENT_TYPES = {
    kind.model_fields["type"].annotation.__args__[0]: kind
    for kind in responses.ResponseStreamEvent.__origin__.__args__
}
SOCKET_EVENT_TYPES = {
    kind.model_fields["type"].annotation.__args__[0]: kind
    for kind in responses.ResponsesServerEvent.__origin__.__args__
}


def check_body(body):
    """Any JSON reply of the API."""
    kind = body.get("object")
    if kind is None and "error" in body:
        assert set(body["error"]) == {"message", "type", "param", "code"}
        _check(body["error"], types.ErrorObject, "Error")
    elif body.get("deleted"):
        assert set(body) == {"id", "object", "deleted"}
    elif kind in OBJECTS:
        _check(body, *OBJECTS[kind])
    elif kind == "list" and body["data"] and "type" in body["data"][0]:
        _check(body, responses.ResponseItemList, "ResponseItemList")
    elif kind == "list":
        for entry in body["data"]:
            check_body(entry)


def read_events(raw, *, whole=True):
    """The events of a stream's bytes. Only a `whole` one has to end with [DONE]."""
    *frames, rest = raw.decode().split("\n\n")
    frames = [frame for frame in frames if not frame.startswith(":") and frame != CODEX_HEARTBEAT]
    assert rest == ""
    if whole or frames[-1:] == ["data: [DONE]"]:
        assert frames.pop() == "data: [DONE]"
    events = []
    for frame in frames:
        *names, data = frame.splitlines()  # as strict as the worst client: it also splits at U+2028
        events.append(json.loads(data.removeprefix("data: ")))
        assert names == ([f"event: {events[-1]['type']}"] if "type" in events[-1] else [])
    return events


def check_events(events):
    for event in events:
        if "type" in event:
            _check(event, EVENT_TYPES[event["type"]], _event_schemas().get(event["type"]))
        else:
            check_body(event)


def check_socket_event(event):
    _check(event, SOCKET_EVENT_TYPES[event["type"]], None)
    if event["type"] not in ("error", "response.steer.failed"):
        check_events([event])


def check_stream(events, *, is_warm_up=False):
    """The rules of a Responses stream that was read from its first event to its last."""
    numbers = [event["sequence_number"] for event in events]
    if events[-1].get("code") == "turn_moved":  # the response has not ended, only this stream
        assert numbers[:-1] == list(range(len(events) - 1)) and numbers[-1] - numbers[-2] in (0, 1)
        return None
    assert numbers == list(range(len(events)))
    assert [event["type"] for event in events[:2]] == ["response.created", "response.in_progress"]
    *middle, last = events[2:]
    response = last["response"]
    assert response["status"] in TERMINAL[last["type"]]
    if response["status"] == "failed":
        error = middle.pop()
        raises = error if "error" in error else last  # SDKs raise at the event that has a nested error
        assert (error["type"], error["code"]) == ("error", raises["error"]["code"])
    items = {}
    for event in middle:
        items.setdefault(event["output_index"], []).append(event)
    assert list(items) == list(range(len(response["output"])))
    for item, its_events in zip(response["output"], items.values(), strict=True):
        _check_item(item, its_events)
    if is_warm_up:
        assert response["output"] == []
    elif response["status"] == "completed" and [item["type"] for item in response["output"]] != [
        "compaction"
    ]:
        kinds = ("message", "mcp_call", "function_call")
        final = [item for item in response["output"] if item["type"] in kinds][-1]
        assert final["type"] == "function_call" or _words(final["content"][0]).strip()
    return response


def _check_item(item, events):
    added, *inner, done = events
    assert (added["type"], done["type"]) == ("response.output_item.added", "response.output_item.done")
    assert added["item"]["id"] == item["id"] and done["item"] == item
    assert all(event["item_id"] == item["id"] for event in inner)
    kinds = [event["type"].removeprefix("response.") for event in inner]
    joined = "".join(event.get("delta", "") for event in inner)
    if item["type"] == "mcp_call":
        ending = [f"mcp_call.{item['status']}"] if item["status"] != "incomplete" else []
        assert kinds == [
            "mcp_call.in_progress",
            "mcp_call_arguments.delta",
            "mcp_call_arguments.done",
            *ending,
        ]
        assert joined == item["arguments"] and isinstance(json.loads(joined), dict)
    elif item["type"] == "function_call":
        assert kinds == ["function_call_arguments.delta", "function_call_arguments.done"]
        assert joined == item["arguments"] and added["item"]["arguments"] == "" and len(item["call_id"]) <= 64
    elif item["type"] in ("mcp_approval_request", "image_generation_call", "compaction"):
        assert kinds == []
    elif item["type"] == "message":
        (part,) = item["content"]
        annotations = part.get("annotations", [])
        _check_prose(kinds, "content_part", part["type"], len(annotations))
        assert joined == _words(inner[-2]) == _words(part) and part == inner[-1]["part"]
        assert annotations == [event["annotation"] for event in inner if "annotation" in event]
        assert added["item"].get("phase") == item.get("phase")
        for each in annotations:
            assert 0 <= each.get("start_index", 0) <= each.get("end_index", each.get("index")) <= len(joined)
    else:
        _check_prose(kinds, "reasoning_summary_part", "reasoning_summary_text")
        assert joined == inner[-2]["text"] == inner[-1]["part"]["text"]
        assert item["summary"] == [inner[-1]["part"]]


def _check_prose(kinds, part, text, annotations=0):
    assert kinds == [
        f"{part}.added",
        *[f"{text}.delta"] * (len(kinds) - 3 - annotations),
        *["output_text.annotation.added"] * annotations,
        f"{text}.done",
        f"{part}.done",
    ]


def _words(part):
    return part["refusal"] if "refusal" in part else part["text"]


def _check(value, sdk_type, schema_name):
    _adapter(sdk_type).validate_json(json.dumps(value), strict=True)
    if _schemas() and schema_name:
        _validator(schema_name).validate(_without_null_user(value))


def _without_null_user(value):
    if "response" in value:
        return {**value, "response": _without_null_user(value["response"])}
    return {name: inner for name, inner in value.items() if (name, inner) != ("user", None)}


_adapter = functools.cache(TypeAdapter)


@functools.cache
def _validator(name):
    return Draft202012Validator(
        {"$ref": f"#/components/schemas/{name}", "components": {"schemas": _schemas()}}
    )


@functools.cache
def _event_schemas():
    branches = _schemas()["ResponseStreamEvent"]["anyOf"] if _schemas() else []
    names = [branch["$ref"].rpartition("/")[2] for branch in branches]
    return {_schemas()[name]["properties"]["type"]["enum"][0]: name for name in names}


@functools.cache
def _schemas():
    path = os.environ.get("OPENAI_SCHEMA")
    return path and json.loads(Path(path).read_bytes(), object_hook=_repaired)["components"]["schemas"]


def _repaired(schema):
    """Its `oneOf` branches overlap, and its `nullable` means nothing in OpenAPI 3.1."""
    if "oneOf" in schema:
        schema["anyOf"] = schema.pop("oneOf")
    return {"anyOf": [schema, {"type": "null"}]} if schema.pop("nullable", False) else schema
