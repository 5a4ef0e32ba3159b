"""Output items as a Response object, and stored messages as its input items."""

from dataclasses import dataclass
from typing import assert_never

import msgspec
from msgspec import UNSET

from adapter.model.events import FunctionCall, Usage
from adapter.model.ids import call_id, container_id
from adapter.model.journal import Made
from adapter.model.offer import Format, Tool, ToolChoice
from adapter.model.pieces import text_of
from adapter.model.transcript import FileRef, ThreadMessage
from adapter.wire.annotations import Annotation
from adapter.wire.output import Item, Output
from adapter.wire.responses import objects

TOOL_OUTPUT_BYTES = 32 * 1024
CUT_MARK = "\n[cut at 32 KiB]"


@dataclass(frozen=True, slots=True)
class CreatorFields:
    """What only the request that made a response is told back."""

    instructions: str | None = None
    user: str | None = None
    tools: tuple[Tool, ...] = ()
    tool_choice: ToolChoice | None = None
    format: Format | None = None
    replays_reasoning: bool = False
    """Some clients refuse to resend a reasoning item that has no `encrypted_content`. Ours is its id."""
    stored: bool = True


NOT_THE_CREATOR = CreatorFields()


def response_object(
    output: Output, creator: CreatorFields = NOT_THE_CREATOR, *, cancelled_reads_completed: bool = False
) -> objects.ResponseObject:
    header, end = output.header, output.end
    response = objects.ResponseObject(
        id=f"resp_{header.id}",
        created_at=int(header.created_at),
        completed_at=None,
        status=end.status if end else "in_progress",
        error=objects.ResponseError(end.message) if end and end.status == "failed" else None,
        incomplete_details=objects.IncompleteDetails(end.cut_off) if end and end.cut_off else None,
        model=header.model,
        output=[item_object(item, creator) for item in output.items],
        previous_response_id=header.previous_id and f"resp_{header.previous_id}",
        instructions=creator.instructions,
        user=creator.user,
        metadata=header.metadata,
        usage=_usage(output.usage if end else Usage()),
        store=creator.stored,
    )
    if creator.format:
        response.text = {"format": msgspec.to_builtins(creator.format)}
    if creator.tools:
        response.tool_choice = creator.tool_choice or "auto"
        response.tools = tuple(
            objects.FunctionTool(tool.name, tool.description, tool.parameters, tool.strict)
            for tool in creator.tools
        )
    if response.status == "cancelled" and cancelled_reads_completed:
        response.status = "completed"
        for item in response.output:
            if isinstance(item, objects.MessageItem):
                item.status = "completed"
    if end and response.status == "completed":
        response.completed_at = int(end.at)
    return response


def item_object(
    item: Item, creator: CreatorFields = NOT_THE_CREATOR, *, empty: bool = False
) -> objects.OutputItem:
    """An item as callers get it. `empty` gives it as it is when just added, before any of its deltas."""
    match item.kind:
        case "message":
            content = [] if empty else [message_part(item)]
            return objects.MessageItem(item.id, item.status, content, phase=item.message_kind.phase or UNSET)
        case "reasoning":
            summary = [] if empty else [objects.SummaryText(item.shown)]
            handle = item.id if creator.replays_reasoning and not empty else UNSET
            return objects.ReasoningItem(item.id, item.status, summary, handle)
        case "mcp_call":
            return _call_item(item, empty)
        case "mcp_approval_request":
            assert item.call
            return objects.ApprovalRequestItem(item.id, item.call.name, text_of([item.call.arguments]))
        case "function_call":
            call = item.call
            assert isinstance(call, FunctionCall)
            arguments, namespace = "" if empty else text_of([call.arguments]), call.namespace or UNSET
            return objects.FunctionCallItem(
                item.id, call_id(item.id), call.own_name, arguments, item.status, namespace
            )
        case "image_generation_call":
            assert item.image
            kind = item.image.media_type.removeprefix("image/")
            return objects.ImageItem(item.id, item.status, None if empty else item.shown, kind)
        case "compaction":
            return objects.CompactionItem(item.id, item.id)  # some clients keep only the second
        case _:
            assert_never(item.kind)


def message_part(item: Item, *, empty: bool = False) -> objects.OutputText | objects.Refusal:
    text = "" if empty else item.shown
    if item.message_kind.refusal:
        return objects.Refusal(text)
    return objects.OutputText(text, tuple(map(_annotation, item.annotations)))


def _annotation(annotation: Annotation) -> objects.AnnotationObject:
    about, span = annotation.about, (annotation.start, annotation.end)
    if isinstance(about, Made):  # a file is its own container, so that the pair needs no record
        return objects.MadeFileCitation(container_id(about.id), about.id, about.filename, *span)
    if annotation.is_page:
        return objects.UrlCitation(about.url, about.title or about.url, *span)
    return objects.DocumentCitation(about.url or about.title, about.title or about.url, annotation.end)


def input_item(message: ThreadMessage) -> objects.InputMessage:
    content: list[objects.InputContent]
    if message.role == "assistant":
        content = [objects.OutputText(message.text)]
    else:
        content = [objects.InputText(message.text)] if message.text else []
        content += map(_file_part, message.files)
    return objects.InputMessage(message.id or "", message.role, content)


def _call_item(item: Item, empty: bool) -> objects.CallItem:
    assert item.call
    output, error = None, None
    if item.result and item.result.error is not None:
        error = objects.ToolError(_cut(item.result.error))
    elif item.result:
        output = _cut(item.result.output)
    arguments = "" if empty else text_of([item.call.arguments])
    return objects.CallItem(
        item.id,
        item.call.name,
        arguments,
        item.status,
        output,
        error,
        approval_request_id=item.approval_request_id,
    )


def _file_part(file: FileRef) -> objects.InputContent:
    if file.media_type.startswith("image/"):
        return objects.InputImage(file.id)
    return objects.InputFile(file.id, file.filename)


def _usage(usage: Usage) -> objects.ResponseUsage:
    return objects.ResponseUsage(
        input_tokens=usage.input_tokens,
        input_tokens_details=objects.InputTokens(usage.cached_tokens),
        output_tokens=usage.output_tokens,
        output_tokens_details=objects.OutputTokens(usage.reasoning_tokens),
        total_tokens=usage.input_tokens + usage.output_tokens,
    )


def _cut(text: str) -> str:
    """A tool's output up to its limit, since some clients cannot read long lines."""
    start = text[: TOOL_OUTPUT_BYTES + 1].encode()
    if len(start) <= TOOL_OUTPUT_BYTES:
        return text
    return start[: TOOL_OUTPUT_BYTES - len(CUT_MARK)].decode(errors="ignore") + CUT_MARK
