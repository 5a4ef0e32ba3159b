"""The schemas of what callers get."""

from adapter.api.files import PURPOSES
from adapter.api.openapi.shapes import (
    BOOLEAN,
    COUNT,
    OBJECT,
    STRING,
    UUID,
    Schema,
    array,
    either,
    nullable,
    one_of,
    record,
    ref,
    told,
)

_SECONDS = told("Unix time, in seconds.", COUNT)
_STATUS = one_of("in_progress", "completed", "incomplete")
_TOKENS = {"input_tokens": COUNT, "output_tokens": COUNT, "total_tokens": COUNT}
_CALL = {"id": STRING, "server_label": STRING, "name": STRING, "arguments": told("A JSON object, as text.")}
_TEXT = record(
    {"type": one_of("output_text"), "text": STRING, "annotations": array(OBJECT), "logprobs": array(OBJECT)}
)
_CHAT = {"id": STRING, "created": _SECONDS, "model": STRING}
_CHAT_USAGE = record({"prompt_tokens": COUNT, "completion_tokens": COUNT, "total_tokens": COUNT})
_FINISH = told("`length` means that the turn was cancelled.", one_of("stop", "length"))
_ITEM_EVENTS = (
    *("output_item.added", "output_item.done", "content_part.added", "content_part.done"),
    *("output_text.delta", "output_text.done"),
    *("reasoning_summary_part.added", "reasoning_summary_part.done"),
    *("reasoning_summary_text.delta", "reasoning_summary_text.done"),
    *("mcp_call.in_progress", "mcp_call.completed", "mcp_call.failed"),
    *("mcp_call_arguments.delta", "mcp_call_arguments.done"),
)
_RESPONSE_EVENTS = ("created", "in_progress", "completed", "incomplete", "failed")


def _page(item: Schema) -> Schema:
    last_id = told("Send it as `after` for the next page. Empty if the list is.")
    return record(
        {
            "object": one_of("list"),
            "data": array(item),
            "first_id": STRING,
            "last_id": last_id,
            "has_more": BOOLEAN,
        }
    )


def _event(
    names: tuple[str, ...], always: dict[str, Schema], sometimes: dict[str, Schema] | None = None
) -> Schema:
    return record(
        {"type": one_of(*(f"response.{name}" for name in names)), "sequence_number": COUNT, **always},
        sometimes,
    )


_ERROR = record(
    {
        "message": told("The cause, and what to send instead."),
        "type": STRING,
        "param": nullable(STRING),
        "code": STRING,
    }
)

SCHEMAS: dict[str, Schema] = {
    "Error": record({"error": _ERROR}),
    "Response": told(
        "The other fields of OpenAI's Response are there too, with fixed values.",
        record(
            {
                "id": told("`resp_` and a UUID."),
                "object": one_of("response"),
                "created_at": _SECONDS,
                "completed_at": nullable(_SECONDS),
                "status": one_of("in_progress", "completed", "cancelled", "failed"),
                "error": nullable(
                    record({"code": one_of("server_error"), "type": STRING, "message": STRING})
                ),
                "model": STRING,
                "output": array(ref("OutputItem")),
                "previous_response_id": nullable(STRING),
                "instructions": nullable(told("Echoed only to the request that sent them.")),
                "user": nullable(told("Echoed only to the request that made the response.")),
                "metadata": told(
                    "A value that is not a string is its JSON text.", OBJECT, additionalProperties=STRING
                ),
                "usage": told("What the engine reported; zeros while the turn runs.", record(_TOKENS)),
            }
        ),
    ),
    "OutputItem": either(
        record(
            {
                "type": one_of("message"),
                "id": STRING,
                "status": _STATUS,
                "role": one_of("assistant"),
                "content": array(_TEXT),
            }
        ),
        record(
            {
                "type": one_of("reasoning"),
                "id": STRING,
                "status": _STATUS,
                "summary": array(record({"type": one_of("summary_text"), "text": STRING})),
            }
        ),
        told(
            "A tool that the engine ran.",
            record(
                {
                    "type": one_of("mcp_call"),
                    **_CALL,
                    "status": one_of(*_STATUS["enum"], "failed"),
                    "output": nullable(STRING),
                    "error": nullable(
                        record({"type": one_of("mcp_tool_execution_error"), "content": STRING})
                    ),
                }
            ),
        ),
        told(
            "The engine has paused for a person.", record({"type": one_of("mcp_approval_request"), **_CALL})
        ),
    ),
    "ResponseEvent": either(
        _event(_RESPONSE_EVENTS, {"response": ref("Response")}),
        _event(
            _ITEM_EVENTS,
            {"output_index": COUNT},
            {
                "item": ref("OutputItem"),
                "item_id": STRING,
                "part": OBJECT,
                "delta": STRING,
                "text": STRING,
                "arguments": STRING,
            },
        ),
        record(
            {
                "type": one_of("error"),
                "sequence_number": COUNT,
                "code": STRING,
                "message": STRING,
                "error": _ERROR,
            }
        ),
    ),
    "InputItems": _page(
        record(
            {
                "type": one_of("message"),
                "id": STRING,
                "role": one_of("user", "assistant"),
                "content": array(
                    either(
                        _TEXT,
                        record({"type": one_of("input_text"), "text": STRING}),
                        record(
                            {"type": one_of("input_file", "input_image"), "file_id": UUID},
                            {"filename": STRING},
                        ),
                    )
                ),
            }
        )
    ),
    "ChatCompletion": record(
        {
            **_CHAT,
            "object": one_of("chat.completion"),
            "choices": array(
                record(
                    {
                        "index": COUNT,
                        "message": record(
                            {"role": one_of("assistant"), "content": STRING}, {"reasoning_content": STRING}
                        ),
                        "finish_reason": _FINISH,
                    }
                )
            ),
            "usage": _CHAT_USAGE,
        }
    ),
    "ChatEvent": either(
        record(
            {
                **_CHAT,
                "object": one_of("chat.completion.chunk"),
                "choices": array(
                    record(
                        {
                            "index": COUNT,
                            "delta": record(
                                {}, {"role": STRING, "content": STRING, "reasoning_content": STRING}
                            ),
                            "finish_reason": nullable(_FINISH),
                        }
                    )
                ),
            },
            {"usage": _CHAT_USAGE},
        ),
        ref("Error"),
    ),
    "Deleted": record({"id": STRING, "object": one_of("response", "file"), "deleted": {"const": True}}),
    "Model": record({"id": STRING, "object": one_of("model"), "created": _SECONDS, "owned_by": STRING}),
    "Models": record({"object": one_of("list"), "data": array(ref("Model"))}),
    "File": record(
        {
            "id": UUID,
            "object": one_of("file"),
            "bytes": COUNT,
            "created_at": _SECONDS,
            "filename": STRING,
            "purpose": one_of(*PURPOSES),
            "status": one_of("processed"),
        }
    ),
    "Files": _page(ref("File")),
    "Usage": record(
        {
            "object": one_of("usage"),
            "responses": COUNT,
            **_TOKENS,
            "data": array(record({"date": told("A UTC day.", format="date"), "responses": COUNT, **_TOKENS})),
        }
    ),
    "Messages": _page(
        record(
            {
                "id": STRING,
                "object": one_of("message"),
                "role": one_of("user", "assistant"),
                "text": STRING,
                "response_id": STRING,
                "thread_id": UUID,
            }
        )
    ),
    "Threads": _page(
        record(
            {
                "id": UUID,
                "object": one_of("thread"),
                "agent": STRING,
                "latest_response_id": nullable(STRING),
                "running_response_id": nullable(STRING),
                "preview": nullable(told("The start of the first user message.")),
                "updated_at": _SECONDS,
            }
        )
    ),
    "Health": record({"status": STRING}),
}
