"""The Response object and its items."""

from dataclasses import dataclass
from typing import Any

from adapter.model.events import Usage
from adapter.model.transcript import FileRef, Said
from adapter.wire.output import Item, Output

SERVER_LABEL = "agent"
TOOL_OUTPUT_BYTES = 32 * 1024
CUT_MARK = "\n[cut at 32 KiB]"

# What OpenAI's schema or Open Responses requires, and an agent has no use for.
_FIXED = {
    "background": False,
    "frequency_penalty": 0.0,
    "incomplete_details": None,
    "max_output_tokens": None,
    "max_tool_calls": None,
    "parallel_tool_calls": True,
    "presence_penalty": 0.0,
    "prompt_cache_key": None,
    "reasoning": None,
    "safety_identifier": None,
    "service_tier": "default",
    "store": True,
    "temperature": 1.0,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "tools": (),
    "top_logprobs": 0,
    "top_p": 1.0,
    "truncation": "disabled",
}


@dataclass(frozen=True, slots=True)
class Echoed:
    """What only the request that made a response is told back."""

    instructions: str | None = None
    user: str | None = None


NO_ECHO = Echoed()


def response_object(
    output: Output, echoed: Echoed = NO_ECHO, *, cancelled_reads_completed: bool = False
) -> dict[str, Any]:
    header, end = output.header, output.end
    status = end.status if end else "in_progress"
    items = [item_object(item) for item in output.items]
    if status == "cancelled" and cancelled_reads_completed:
        status = "completed"
        items = [{**item, "status": status} if item["type"] == "message" else item for item in items]
    error = None
    if end and status == "failed":  # the list of codes here is closed; ours go in the `error` event
        error = {"code": "server_error", "type": "server_error", "message": end.message}
    return {
        "id": f"resp_{header.id}",
        "object": "response",
        "created_at": int(header.created_at),
        "completed_at": int(end.at) if end and status == "completed" else None,
        "status": status,
        "error": error,
        "model": header.model,
        "output": items,
        "previous_response_id": header.previous_id and f"resp_{header.previous_id}",
        "instructions": echoed.instructions,
        "user": echoed.user,
        "metadata": header.metadata,
        "usage": _usage(output.usage if end else Usage()),
        **_FIXED,
    }


def item_object(item: Item, *, empty: bool = False) -> dict[str, Any]:
    """`empty` gives the item as it is when just added, before any of its deltas."""
    head = {"id": item.id, "type": item.kind}
    if item.kind == "message":
        content = [] if empty else [text_part(item.text)]
        return {**head, "status": item.status, "role": "assistant", "content": content}
    if item.kind == "reasoning":
        return {**head, "status": item.status, "summary": [] if empty else [summary_part(item.text)]}
    assert item.call
    call = {**head, "server_label": SERVER_LABEL, "name": item.call.name, "arguments": item.call.arguments}
    if item.kind == "mcp_approval_request":
        return call
    output, error = None, None
    if item.result and item.result.error is not None:
        error = {"type": "mcp_tool_execution_error", "content": _cut(item.result.error)}
    elif item.result:
        output = _cut(item.result.output)
    if empty:
        call["arguments"] = ""
    return {**call, "status": item.status, "output": output, "error": error, "approval_request_id": None}


def text_part(text: str) -> dict[str, Any]:
    return {"type": "output_text", "text": text, "annotations": (), "logprobs": ()}


def summary_part(text: str) -> dict[str, Any]:
    return {"type": "summary_text", "text": text}


def input_item(message: Said) -> dict[str, Any]:
    if message.role == "assistant":
        content = [text_part(message.text)]
    else:
        content = [{"type": "input_text", "text": message.text}] if message.text else []
        content += map(_file_part, message.files)
    head = {"id": message.id, "type": "message", "status": "completed"}
    return {**head, "role": message.role, "content": content}


def _file_part(file: FileRef) -> dict[str, Any]:
    if file.media_type.startswith("image/"):
        return {"type": "input_image", "file_id": file.id, "detail": "auto"}
    return {"type": "input_file", "file_id": file.id, "filename": file.filename}


def _usage(usage: Usage) -> dict[str, Any]:
    return {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }


def _cut(text: str) -> str:
    """Some clients cannot read long lines."""
    start = text[: TOOL_OUTPUT_BYTES + 1].encode()
    if len(start) <= TOOL_OUTPUT_BYTES:
        return text
    return start[: TOOL_OUTPUT_BYTES - len(CUT_MARK)].decode(errors="ignore") + CUT_MARK
