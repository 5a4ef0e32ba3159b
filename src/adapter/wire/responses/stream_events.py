"""The events of a Responses stream."""

from typing import Any, Literal

from msgspec import Struct

from adapter.wire.responses.objects import (
    AnnotationObject,
    OutputItem,
    OutputText,
    Refusal,
    ResponseObject,
    SummaryText,
)
from adapter.wire.shapes import Count, ErrorObject

Terminal = Literal["response.completed", "response.incomplete", "response.failed"]


class _Numbered(Struct, kw_only=True):
    sequence_number: Count = 0


class _OfItem(_Numbered):
    type: str
    item_id: str
    output_index: Count


class StatusEvent(_Numbered):
    type: Literal["response.created", "response.in_progress", Terminal]
    response: ResponseObject


class ItemEvent(_Numbered):
    type: Literal["response.output_item.added", "response.output_item.done"]
    output_index: Count
    item: OutputItem


class ContentPartEvent(_OfItem):
    type: Literal["response.content_part.added", "response.content_part.done"]
    part: OutputText | Refusal
    content_index: Count = 0


class TextDeltaEvent(_OfItem):
    type: Literal["response.output_text.delta"]
    delta: str
    content_index: Count = 0
    logprobs: tuple[dict[str, Any], ...] = ()


class TextDoneEvent(_OfItem):
    type: Literal["response.output_text.done"]
    text: str
    content_index: Count = 0
    logprobs: tuple[dict[str, Any], ...] = ()


class AnnotationEvent(_OfItem):
    type: Literal["response.output_text.annotation.added"]
    annotation_index: Count
    annotation: AnnotationObject
    content_index: Count = 0


class RefusalDeltaEvent(_OfItem):
    type: Literal["response.refusal.delta"]
    delta: str
    content_index: Count = 0


class RefusalDoneEvent(_OfItem):
    type: Literal["response.refusal.done"]
    refusal: str
    content_index: Count = 0


class SummaryPartEvent(_OfItem):
    type: Literal["response.reasoning_summary_part.added", "response.reasoning_summary_part.done"]
    part: SummaryText
    summary_index: Count = 0


class SummaryDeltaEvent(_OfItem):
    type: Literal["response.reasoning_summary_text.delta"]
    delta: str
    summary_index: Count = 0


class SummaryDoneEvent(_OfItem):
    type: Literal["response.reasoning_summary_text.done"]
    text: str
    summary_index: Count = 0


class CallEvent(_OfItem):
    type: Literal["response.mcp_call.in_progress", "response.mcp_call.completed", "response.mcp_call.failed"]


class ArgumentsDeltaEvent(_OfItem):
    type: Literal["response.mcp_call_arguments.delta", "response.function_call_arguments.delta"]
    delta: str


class ArgumentsDoneEvent(_OfItem):
    type: Literal["response.mcp_call_arguments.done"]
    arguments: str


class FunctionArgumentsDoneEvent(_OfItem):
    type: Literal["response.function_call_arguments.done"]
    name: str
    arguments: str


class ErrorEvent(_Numbered):
    """A failure. Its fields are flat for OpenAI's schema, and nested because SDKs raise only for that."""

    type: Literal["error"]
    code: str
    message: str
    error: ErrorObject
    param: None = None


class QuietErrorEvent(_Numbered):
    """With no nested `error`, an SDK hands it to its caller as it does any other event."""

    type: Literal["error"]
    code: str
    message: str
    param: None = None


class RaisingEvent(StatusEvent):
    """Follows a `QuietErrorEvent`, so that the SDK still raises for a caller who reads on."""

    error: ErrorObject


StreamEvent = (
    StatusEvent
    | ItemEvent
    | ContentPartEvent
    | TextDeltaEvent
    | TextDoneEvent
    | SummaryPartEvent
    | SummaryDeltaEvent
    | SummaryDoneEvent
    | CallEvent
    | ArgumentsDeltaEvent
    | ArgumentsDoneEvent
    | FunctionArgumentsDoneEvent
    | AnnotationEvent
    | RefusalDeltaEvent
    | RefusalDoneEvent
    | ErrorEvent
)
