"""Reads the events of one run of a Strands agent. An entrypoint may pass on all of them, or only some."""

import uuid
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from adapter.engines.connectors.agentcore.shapes import (
    Chunk,
    Interrupt,
    Message,
    Outcome,
    Result,
    Tokens,
    ToolInterrupt,
    ToolUse,
)
from adapter.engines.errors import EngineError
from adapter.engines.toolkit.finish_reasons import finished
from adapter.model.events import (
    Citation,
    Data,
    Done,
    Event,
    Failure,
    Pause,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Usage,
    WholeText,
    arguments_text,
    as_text,
    token_count,
)

T = TypeVar("T")


class StrandsReader:
    def __init__(self) -> None:
        self.heard = False
        """Whether any event was one of Strands' own."""
        self.result_is_due = False
        """The stream is not filtered, so it ends with the result."""
        self._name: str | None = None  # of the message that is being streamed
        self._last_text = ""
        self._thought = self._counted = False  # of that message
        self._has_messages = False  # each of the model's replies comes again whole, unless it is retried
        self._stop_reason: str | None = None
        self._result: Result | None = None
        self._gave_up: str | None = None
        self._pauses: dict[str, Pause] = {}

    def read(self, event: dict[str, Any]) -> list[Event]:
        said: list[Event] = []
        match event:
            case {"type": str(kind)} if kind.startswith("multiagent"):
                raise EngineError(
                    "the events of a Graph or a Swarm cannot be read; return its answer instead"
                )
            case {"event": dict(chunk)}:
                said += self._chunk(_as(Chunk, chunk))
            case {"message": dict(message)}:
                self._has_messages = True
                said += self._message(_as(Message, message))
            case {"result": {"stop_reason": _} as result}:
                said += self._last_word(_as(Result, result))
            case {"tool_interrupt_event": interrupted}:
                tool = _as(ToolInterrupt, interrupted)
                self._pauses |= {each.id: _pause(each, tool.tool_use) for each in tool.interrupts}
            case {"structured_output": value}:
                said.append(Data(value))
                self._stop_reason = "end_turn"
            case {"force_stop": True}:  # it goes on if it can shorten a conversation that was too long
                self._gave_up = as_text(event.get("force_stop_reason") or "the agent stopped")
            case {"init_event_loop": True} | {"start_event_loop": True}:
                self._stop_reason = None
            case _:
                return []
        self.heard = True
        return said

    def end(self) -> list[Event]:
        """Ends with `Done` or `Failure`. There is no end event, so what is missing shows a cut."""
        if self._gave_up and not self._result:
            return [Failure(self._gave_up)]
        if self._result:
            waiting = self._result.interrupts or ()
            pauses = [self._pauses.get(each.id) or _pause(each, None) for each in waiting]
            reason = self._result.stop_reason
        elif self.result_is_due or not (self._pauses or self._stop_reason not in (None, "tool_use")):
            raise EngineError("the stream ended in the middle of the run")
        else:
            pauses, reason = list(self._pauses.values()), self._stop_reason or ""
        return [*pauses, Done()] if pauses else [_ending(reason)]

    def _chunk(self, chunk: Chunk) -> Iterator[Event]:
        if chunk.content_block_delta:
            delta = chunk.content_block_delta.delta
            if delta.text:
                yield Text(delta.text, self._open())
            elif delta.reasoning_content and delta.reasoning_content.text:
                self._thought = True
                yield Reasoning(delta.reasoning_content.text)
        elif chunk.message_start is not None:
            if self._name:
                is_retry = self._has_messages or self.result_is_due or self._stop_reason is None
                yield WholeText(self._name, "" if is_retry else None)
            self._name = self._stop_reason = self._gave_up = self._result = None
            self._thought = self._counted = False
        elif chunk.message_stop:
            self._stop_reason = chunk.message_stop.stop_reason
        elif chunk.redact_content and chunk.redact_content.redact_assistant_content_message is not None:
            yield WholeText(self._open(), chunk.redact_content.redact_assistant_content_message)
        elif chunk.metadata and chunk.metadata.usage:
            self._counted = True
            yield _usage(chunk.metadata.usage)

    def _message(self, message: Message) -> Iterator[Event]:
        if message.role != "assistant":
            yield from (_tool_result(block.tool_result) for block in message.content if block.tool_result)
            return
        if message.metadata.usage and not self._counted:
            yield _usage(message.metadata.usage)
        if not self._thought:
            thoughts = (block.reasoning_content for block in message.content if block.reasoning_content)
            yield from (Reasoning(thought.reasoning_text.text or "") for thought in thoughts)
        name, self._last_text = self._open(), message.text
        self._name, self._thought, self._counted = None, False, False
        yield WholeText(name, self._last_text)
        yield from _citations(message, name)
        calls = [block.tool_use for block in message.content if block.tool_use]
        yield from (ToolCall(call.tool_use_id, call.name, arguments_text(call.input)) for call in calls)
        if self._stop_reason in (None, "end_turn", "tool_use"):
            self._stop_reason = "tool_use" if calls else "end_turn"

    def _last_word(self, result: Result) -> Iterator[Event]:
        """Gives the result's message, since a hook can end the run with one that no model said."""
        self._result, message = result, result.message
        is_answer = message and not any(block.tool_use or block.tool_result for block in message.content)
        if message and is_answer and (self._name or message.text != self._last_text):
            yield from self._message(message)
        if result.structured_output is not None:
            yield Data(result.structured_output)

    def _open(self) -> str:
        self._name = self._name or uuid.uuid4().hex
        return self._name


def _as(shape: type[T], value: Any) -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise EngineError(f"unreadable {shape.__name__} in an event of Strands: {error}") from None


def _ending(reason: str) -> Done | Failure:
    if reason == "refusal":
        return Done("content_filter")
    if reason in ("limit_output_tokens", "limit_total_tokens"):
        return Done("max_output_tokens")
    if reason == "checkpoint" or reason.startswith("limit_"):
        return Failure(f"the agent stopped before it had answered, with the reason {reason!r}")
    return finished(reason)


def _pause(interrupt: Interrupt, tool: ToolUse | None) -> Pause:
    reason, token = interrupt.reason, {"name": interrupt.name}
    question = reason if isinstance(reason, str) else ""
    if tool:
        return Pause(interrupt.id, tool.name, arguments_text(tool.input), question, tool.tool_use_id, token)
    return Pause(
        interrupt.id, interrupt.name, arguments_text(None if question else reason), question, None, token
    )


def _tool_result(outcome: Outcome) -> ToolResult:
    """A tool's result as text. An image or a document is only named."""
    parts = (
        as_text(value) if kind in ("text", "json") else f"[{kind}]"
        for block in outcome.content
        for kind, value in block.items()
    )
    text = "\n".join(parts)
    if outcome.status == "error":
        return ToolResult(outcome.tool_use_id, error=text or "the call failed")
    return ToolResult(outcome.tool_use_id, text)


def _citations(message: Message, name: str) -> Iterator[Citation]:
    start = 0
    for block in message.content:
        end = start + len(block.words)
        for source in block.citations_content.citations if block.citations_content else ():
            url = as_text(source.location.get("web", {}).get("url") or "")
            yield Citation(url, source.title or "", start, end, name)
        start = end


def _usage(tokens: Tokens) -> Usage:
    """Counts tokens. Bedrock has cached ones beside the input, and others in it. The total tells which."""
    read, written, total, cached, stored = map(token_count, msgspec.structs.astuple(tokens))
    beside = cached + stored if total >= read + written + cached + stored else 0
    return Usage(read + beside, written, cached)
