"""The schemas of what callers get, derived from the structs that are sent."""

from typing import Any, get_args

import msgspec

from adapter.api.openapi.shapes import Schema, either, ref
from adapter.wire import shapes
from adapter.wire.chat import objects as chat
from adapter.wire.responses import objects
from adapter.wire.responses.stream_events import StreamEvent

# The names by which operations, and clients generated from the document, know a reply.
_REPLIES: dict[str, Any] = {
    "Error": shapes.ErrorReply,
    "Response": objects.ResponseObject,
    "FlaggedResponse": objects.FlaggedResponse,
    "OutputItem": objects.OutputItem,
    "ResponseEvent": StreamEvent,
    "InputItems": objects.InputItems,
    "ChatCompletion": chat.ChatCompletion,
    "ChatEvent": chat.ChatChunk | shapes.ErrorReply,
    "Deleted": shapes.Deleted,
    "Model": shapes.ModelObject,
    "Models": shapes.Models,
    "File": shapes.FileObject,
    "Files": shapes.Files,
    "Usage": shapes.UsageObject,
    "Spending": shapes.KeySpending,
    "Messages": shapes.SearchHits,
    "CompactedResponse": objects.CompactedResponse,
    "Thread": shapes.ThreadObject,
    "Threads": shapes.Threads,
    "ThreadItems": objects.ThreadItems,
    "OfResponse": objects.OfResponse,
    "ThreadInput": objects.InputMessage | objects.ApprovalResponseItem | objects.CallOutputItem,
    "Health": shapes.Health,
}


def schemas() -> dict[str, Schema]:
    choices = {name: get_args(reply) or (reply,) for name, reply in _REPLIES.items()}
    structs = [struct for choice in choices.values() for struct in choice]
    _, derived = msgspec.json.schema_components(structs, ref_template=ref("{name}")["$ref"])
    named = {name: _any_of(choice) for name, choice in choices.items()}
    # An item is one object with the fields of two structs.
    named["ThreadItem"] = {"allOf": [either(ref("ThreadInput"), ref("OutputItem")), ref("OfResponse")]}
    derived["ThreadItems"]["properties"]["data"]["items"] = ref("ThreadItem")
    return named | {name: _as_sent(schema) for name, schema in derived.items()}


def _any_of(structs: tuple[type, ...]) -> Schema:
    refs = [ref(struct.__name__) for struct in structs]
    return either(*refs) if len(refs) > 1 else refs[0]


def _as_sent(schema: Schema) -> Schema:
    """Requires the fields that have a default: to the library they are optional, but a reply has them."""
    fixed = [name for name, field in schema["properties"].items() if "default" in field]
    for name in fixed:
        del schema["properties"][name]["default"]
    return schema | {"required": [*schema["required"], *fixed]}
