"""A chat completion and its chunks."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from adapter.wire.shapes import Count, UnixTime

FinishReason = Annotated[
    Literal["stop", "length", "content_filter", "tool_calls"],
    Meta(description="`length` means that a token limit cut the answer off, or that the turn was cancelled."),
]


class PromptTokens(Struct):
    cached_tokens: Count


class CompletionTokens(Struct):
    reasoning_tokens: Count


class ChatUsage(Struct):
    prompt_tokens: Count
    completion_tokens: Count
    total_tokens: Count
    prompt_tokens_details: PromptTokens
    completion_tokens_details: CompletionTokens


class ChatFunction(Struct):
    name: str
    arguments: str


class ChatToolCall(Struct, tag="function"):
    """A tool for the caller to run."""

    id: str
    function: ChatFunction
    index: Count | UnsetType = UNSET


class ChatPage(Struct):
    url: str
    title: str
    start_index: Count
    end_index: Count


class ChatAnnotation(Struct, tag="url_citation"):
    url_citation: ChatPage


class ChatAnswer(Struct):
    content: str | None
    reasoning_content: str | UnsetType = UNSET
    role: Literal["assistant"] = "assistant"
    refusal: str | None = None
    annotations: list[ChatAnnotation] | UnsetType = UNSET
    tool_calls: list[ChatToolCall] | UnsetType = UNSET


class ChatChoice(Struct):
    message: ChatAnswer
    finish_reason: FinishReason
    index: Count = 0
    logprobs: None = None


class ChatCompletion(Struct, tag_field="object", tag="chat.completion"):
    id: str
    created: UnixTime
    model: str
    choices: list[ChatChoice]
    usage: ChatUsage


class ChatDelta(Struct):
    role: Literal["assistant"] | UnsetType = UNSET
    content: str | UnsetType = UNSET
    reasoning_content: str | UnsetType = UNSET
    refusal: str | UnsetType = UNSET
    annotations: list[ChatAnnotation] | UnsetType = UNSET
    tool_calls: list[ChatToolCall] | UnsetType = UNSET


class ChunkChoice(Struct):
    delta: ChatDelta
    finish_reason: FinishReason | None = None
    index: Count = 0


class ChatChunk(Struct, tag_field="object", tag="chat.completion.chunk"):
    id: str
    created: UnixTime
    model: str
    choices: list[ChunkChoice]
    usage: ChatUsage | UnsetType = UNSET
