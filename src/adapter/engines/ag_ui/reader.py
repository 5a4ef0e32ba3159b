"""Turns the events of one AG-UI run into plain events."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from adapter.engines.ag_ui.memory import Memory
from adapter.engines.errors import EngineError
from adapter.model import events
from adapter.model.events import Event, arguments_text, as_text

T = TypeVar("T")


class _Shape(msgspec.Struct, rename="camel", gc=False):
    pass


class _Interrupt(_Shape):
    id: str
    reason: str | None = None
    message: str | None = None
    tool_call_id: str | None = None
    response_schema: dict[str, Any] | None = None


class _Outcome(_Shape):
    type: str
    interrupts: list[_Interrupt] | None = None
    pending_tool_call_ids: list[str] | None = None


class _Usage(_Shape):
    input_tokens: int | None = None
    output_tokens: int | None = None


class Sent(_Shape):
    """Any event. Fields whose type differs from one event to another are left unchecked."""

    type: str = ""
    message_id: str | None = None
    delta: Any = None
    role: Any = None
    subagent_run_id: str | None = None
    tool_call_id: str | None = None
    tool_call_name: str | None = None
    content: Any = None
    snapshot: Any = None
    messages: Any = None
    entity_id: str | None = None
    encrypted_value: str | None = None
    name: Any = None
    value: Any = None
    message: Any = None
    result: Any = None
    outcome: Any = None
    usage: Any = None


@dataclass(slots=True)
class _Call:
    name: str
    inner: bool
    chunked: bool
    pieces: list[str] = field(default_factory=list)
    told: bool = False
    answered: bool = False

    @property
    def arguments(self) -> str:
        return arguments_text("".join(self.pieces))


class AgUiReader:
    def __init__(self, request: dict[str, Any], memory: Memory, variables: dict[str, Any]) -> None:
        self._thread_id = request["threadId"]
        self._memory = memory
        self._vars = variables
        self._known_ids = {message["id"] for message in request["messages"]} | {memory.last_message_id}
        self._inner_ids: set[str | None] = set()
        self._said: list[str] = []
        self._text_id: str | None = None
        self._shown_id: str | None = None
        self._reasoning_id: str | None = None
        self._reasoning: dict[str | None, list[str]] = {}
        self._signed: list[dict[str, Any]] = []
        self._calls: dict[str, _Call] = {}
        self._untold: list[str] = []
        self._call_id = ""
        self._call_of_result: dict[str | None, str] = {}
        self._transcript: list[Any] = []
        self._old_interrupts: list[Any] = []

    def read(self, sent: Sent) -> Iterator[Event]:
        match sent.type:
            case "TEXT_MESSAGE_CONTENT" | "TEXT_MESSAGE_CHUNK" | "TEXT_MESSAGE_START":
                yield from self._text(sent)
            case "REASONING_MESSAGE_CONTENT" | "REASONING_MESSAGE_CHUNK" | "THINKING_TEXT_MESSAGE_CONTENT":
                yield from self._think(sent)
            case "TOOL_CALL_START" | "TOOL_CALL_ARGS" | "TOOL_CALL_CHUNK":
                self._collect_call(sent)
            case "TOOL_CALL_END":
                yield from self._tell([sent.tool_call_id or self._call_id])
            case "TOOL_CALL_RESULT":
                yield from self._result(sent)
            case "REASONING_ENCRYPTED_VALUE":
                self._seal(sent.entity_id or "", sent.encrypted_value)
            case "STATE_SNAPSHOT":
                self._memory.state = sent.snapshot
            case "STATE_DELTA":
                self._memory.patch(sent.delta)
            case "MESSAGES_SNAPSHOT" if isinstance(sent.messages, list):
                self._transcript = sent.messages
            case "CUSTOM" if sent.name == "on_interrupt":  # how LangGraph's server pauses by default
                self._old_interrupts.append(sent.value)
            case "RUN_FINISHED":
                yield from _usage(sent)
                yield from self._finish(sent)
            case "RUN_ERROR":
                yield from _usage(sent)
                yield events.Failure(as_text(sent.message or "RUN_ERROR with no message"))

    def _is_inner(self, sent: Sent, message_id: str | None) -> bool:
        """Only a message's first event need say that it is not the agent's own."""
        if sent.subagent_run_id or sent.role not in (None, "assistant", "reasoning"):
            self._inner_ids.add(message_id)
        return message_id in self._inner_ids

    def _text(self, sent: Sent) -> Iterator[Event]:
        self._text_id = sent.message_id or self._text_id
        if self._is_inner(sent, self._text_id) or not sent.delta:
            return
        if self._untold:
            yield from self._tell([one for one in self._untold if self._calls[one].chunked])
        if self._text_id != self._shown_id:
            self._shown_id = self._memory.last_message_id = self._text_id
            self._known_ids.add(self._text_id)
            yield events.Break()
        self._said.append(as_text(sent.delta))
        yield events.Text(self._said[-1])

    def _think(self, sent: Sent) -> Iterator[Event]:
        self._reasoning_id = sent.message_id or self._reasoning_id
        if self._is_inner(sent, self._reasoning_id) or not sent.delta:
            return
        gap = "\n\n" if self._reasoning and self._reasoning_id not in self._reasoning else ""
        self._reasoning.setdefault(self._reasoning_id, []).append(delta := as_text(sent.delta))
        yield events.Reasoning(gap + delta)

    def _collect_call(self, sent: Sent) -> None:
        self._call_id = call_id = sent.tool_call_id or self._call_id
        if call_id not in self._calls:
            chunked = sent.type == "TOOL_CALL_CHUNK"
            self._calls[call_id] = _Call(sent.tool_call_name or "tool", bool(sent.subagent_run_id), chunked)
            self._untold.append(call_id)
        if sent.delta and not self._calls[call_id].told:
            self._calls[call_id].pieces.append(as_text(sent.delta))

    def _tell(self, call_ids: list[str]) -> Iterator[Event]:
        """Gives the calls whose arguments are now whole."""
        for call_id in call_ids:
            if (call := self._calls.get(call_id)) and not call.told:
                call.told = True
                self._untold.remove(call_id)
                if not call.inner:
                    if self._signed:
                        self._memory.seal(call_id).reasoning, self._signed = self._signed, []
                    yield events.ToolCall(call_id, call.name, call.arguments)

    def _result(self, sent: Sent) -> Iterator[Event]:
        call_id = sent.tool_call_id or self._call_id
        yield from self._tell([one for one in self._untold if one == call_id or self._calls[one].chunked])
        if call := self._calls.get(call_id):
            call.answered = True
        if not (call and call.inner):
            self._call_of_result[sent.message_id] = call_id
            yield events.ToolResult(call_id, as_text("" if sent.content is None else sent.content))

    def _seal(self, entity_id: str, value: str | None) -> None:
        if entity_id in self._calls:
            self._memory.seal(entity_id).call = value
        elif entity_id in self._call_of_result:
            self._memory.seal(self._call_of_result[entity_id]).result = value
        elif entity_id not in self._inner_ids and entity_id not in self._known_ids:
            content = "".join(self._reasoning.get(entity_id, ()))
            self._signed.append(
                {"id": entity_id, "role": "reasoning", "content": content, "encryptedValue": value}
            )

    def _finish(self, sent: Sent) -> Iterator[Event]:
        yield from self._tell(list(self._untold))
        given = sent.outcome or "success"
        outcome = _Outcome(given) if isinstance(given, str) else _field("outcome", given, _Outcome)
        pauses = [self._pause(interrupt) for interrupt in outcome.interrupts or ()] or self._old_pauses()
        closing = self._unstreamed_text() or ("" if self._said else sent.result)
        # Before protocol 1.0, only a call with no result and no answer shows that the client should run it.
        pending = outcome.pending_tool_call_ids or ([] if self._said or closing else self._without_result())
        if outcome.type != "success" and not pauses:
            yield events.Failure(f"the run ended with the outcome {outcome.type!r}")
        elif pending and not pauses:
            names = (self._calls[one].name for one in pending if one in self._calls)
            yield events.Failure(f"the agent waits for its client to run a tool: {', '.join(names)}")
        else:
            if closing:
                yield from (events.Break(), events.Text(as_text(closing)))
            self._memory.forget_copy_of(self._transcript)
            yield events.Memo(self._memory.memo(self._vars, paused=bool(pauses)))
            yield from pauses
            yield events.Done()

    def _without_result(self) -> list[str]:
        return [call_id for call_id, call in self._calls.items() if not (call.inner or call.answered)]

    def _unstreamed_text(self) -> str:
        """An answer that came only in a snapshot of the messages."""
        match self._transcript:
            case [*_, {"role": "assistant", "id": str(its_id), "content": str(text), **rest}]:
                self._memory.last_message_id = its_id
                new = its_id not in self._known_ids and text.strip() not in "".join(self._said)
                return text if new and not rest.get("subagentRunId") else ""
        return ""

    def _pause(self, interrupt: _Interrupt) -> events.Pause:
        question = interrupt.message or ""
        name, arguments = interrupt.reason or "input_required", as_text({"question": question})
        if call := self._calls.get(interrupt.tool_call_id or ""):
            name, arguments = call.name, call.arguments
        token = {"thread": self._thread_id, "schema": interrupt.response_schema}
        return events.Pause(interrupt.id, name, arguments, question, interrupt.tool_call_id, token)

    def _old_pauses(self) -> list[events.Pause]:
        """At most one, since the old way to resume takes one value."""
        token = {"thread": self._thread_id, "schema": None, "command": True}
        return [
            events.Pause("interrupt", "input_required", arguments_text(value), as_text(value), token=token)
            for value in self._old_interrupts[:1]
        ]


def _usage(sent: Sent) -> Iterator[Event]:
    for usage in _field("usage", sent.usage or [], list[_Usage]):
        yield events.Usage(usage.input_tokens or 0, usage.output_tokens or 0)


def _field(name: str, value: Any, shape: type[T]) -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise EngineError(f"the last event's `{name}` is unreadable: {error}") from None
