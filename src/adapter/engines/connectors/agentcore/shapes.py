"""What is read of Strands' events. Chunks and messages have the shapes of Bedrock's Converse."""

from typing import Any

import msgspec


class _Converse(msgspec.Struct, rename="camel", frozen=True, gc=False):
    pass


class Tokens(_Converse, frozen=True):
    input_tokens: Any = 0
    output_tokens: Any = 0
    total_tokens: Any = 0
    cache_read_input_tokens: Any = 0
    cache_write_input_tokens: Any = 0


class Metadata(_Converse, frozen=True):
    usage: Tokens | None = None


class Words(_Converse, frozen=True):
    text: str | None = None


class Delta(_Converse, frozen=True):
    text: str | None = None
    reasoning_content: Words | None = None


class BlockDelta(_Converse, frozen=True):
    delta: Delta = Delta()


class Stop(_Converse, frozen=True):
    stop_reason: str = "end_turn"


class Redaction(_Converse, frozen=True):
    redact_assistant_content_message: str | None = None


class Chunk(_Converse, frozen=True):
    message_start: Any = None
    content_block_delta: BlockDelta | None = None
    message_stop: Stop | None = None
    redact_content: Redaction | None = None
    metadata: Metadata | None = None


class ToolUse(_Converse, frozen=True):
    tool_use_id: str
    name: str
    input: Any = None


class Outcome(_Converse, frozen=True):
    tool_use_id: str
    status: str = "success"
    content: list[dict[str, Any]] = []


class Source(_Converse, frozen=True):
    title: str | None = None
    location: dict[str, dict[str, Any]] = {}


class Cited(_Converse, frozen=True):
    citations: list[Source] = []
    content: list[Words] = []


class Thought(_Converse, frozen=True):
    reasoning_text: Words = Words()


class Block(_Converse, frozen=True):
    text: str | None = None
    reasoning_content: Thought | None = None
    citations_content: Cited | None = None
    tool_use: ToolUse | None = None
    tool_result: Outcome | None = None

    @property
    def words(self) -> str:
        cited = self.citations_content.content if self.citations_content else ()
        return self.text or "".join(part.text or "" for part in cited)


class Message(_Converse, frozen=True):
    role: str = "assistant"
    content: list[Block] = []
    metadata: Metadata = Metadata()

    @property
    def text(self) -> str:
        return "".join(block.words for block in self.content)


class Interrupt(msgspec.Struct, frozen=True, gc=False):
    id: str
    name: str
    reason: Any = None


class ToolInterrupt(msgspec.Struct, frozen=True, gc=False):
    tool_use: ToolUse
    interrupts: list[Interrupt]


class Result(msgspec.Struct, frozen=True, gc=False):
    stop_reason: str
    message: Message | None = None
    interrupts: list[Interrupt] | None = None
    structured_output: Any = None
