"""Turns the events of one AG-UI run into plain events."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from adapter.engines.ag_ui import pydantic_ai
from adapter.engines.ag_ui.memory import Memory
from adapter.engines.ag_ui.shapes import Interrupt, Outcome, Sent
from adapter.engines.ag_ui.snapshot import Snapshot
from adapter.engines.ag_ui.texts import Texts
from adapter.engines.errors import EngineError
from adapter.engines.finish_reasons import finished
from adapter.model import events
from adapter.model.events import Event, arguments_text, as_text, token_count

_COUNTS = ("inputTokens", "outputTokens", "cachedInputTokens", "reasoningTokens")


@dataclass(slots=True)
class _Call:
    name: str
    inner: bool
    chunked: bool
    parent: str | None = None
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
        self._old_calls = {message.get("toolCallId") for message in request["messages"]}
        self._text_ids: set[str | None] = set()
        self._inner_ids: set[str | None] = set()
        self._texts = Texts(request["runId"])
        self._text_id: str | None = None
        self._reasoning_id: str | None = None
        self._reasoning: dict[str | None, list[str]] = {}
        self._signed: list[dict[str, Any]] = []
        self._calls: dict[str, _Call] = {}
        self._untold: list[str] = []
        self._call_id = ""
        self._call_of_result: dict[str | None, str] = {}
        self._snapshot = Snapshot([])
        self._covered = 0
        """How many passages had been said when the snapshot came."""
        self._spoke_since = False
        self._output = ""
        self._old_interrupts: list[Any] = []

    def read(self, sent: Sent) -> Iterator[Event]:
        match sent.type:
            case "TEXT_MESSAGE_CONTENT" | "TEXT_MESSAGE_CHUNK" | "TEXT_MESSAGE_START":
                yield from self._text(sent)
            case "TEXT_MESSAGE_END":
                yield from self._texts.end(sent.message_id or self._text_id)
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
                yield from self._take_snapshot(Snapshot(sent.messages))
            case "CUSTOM" if sent.name == pydantic_ai.REJECTED and not sent.subagent_run_id:
                yield from self._texts.withdraw_reply()
            case "CUSTOM" if sent.name == "on_interrupt":  # how LangGraph's server pauses by default
                self._old_interrupts.append(sent.value)
            case "RUN_FINISHED":
                yield from _usage(sent)
                yield from self._finish(sent)
            case "RUN_ERROR":
                yield from _usage(sent)
                yield _failure(sent)
            case "error" | "ERROR":
                yield _failure(sent)
            case "" if sent.error or sent.detail:
                yield _failure(sent)

    def _is_inner(self, sent: Sent, message_id: str | None) -> bool:
        """Only a message's first event need say that it is not the agent's own."""
        if sent.subagent_run_id or sent.role not in (None, "assistant", "reasoning"):
            self._inner_ids.add(message_id)
        return message_id in self._inner_ids

    def _text(self, sent: Sent) -> Iterator[Event]:
        self._text_id = sent.message_id or self._text_id
        if self._is_inner(sent, self._text_id):
            return
        if sent.type == "TEXT_MESSAGE_START":
            self._texts.start(self._text_id)
        if not sent.delta:
            return
        if self._untold:
            yield from self._tell([one for one in self._untold if self._calls[one].chunked])
        self._memory.last_message_id, self._spoke_since, self._output = self._text_id, True, ""
        self._text_ids.add(self._text_id)
        yield from self._texts.more(self._text_id, as_text(sent.delta))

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
            self._calls[call_id] = _Call("tool", bool(sent.subagent_run_id), chunked)
            self._untold.append(call_id)
        if not (call := self._calls[call_id]).told:
            call.name, call.parent = sent.tool_call_name or call.name, sent.parent_message_id or call.parent
            if sent.delta:
                call.pieces.append(as_text(sent.delta))

    def _tell(self, call_ids: list[str]) -> Iterator[Event]:
        """Gives the calls whose arguments are now whole."""
        for call_id in call_ids:
            if (call := self._calls.get(call_id)) and not call.told:
                call.told = True
                self._untold.remove(call_id)
                if not call.inner:
                    if self._signed:
                        self._memory.seal(call_id).reasoning, self._signed = self._signed, []
                    yield from self._texts.before_call(call.parent)
                    yield events.ToolCall(call_id, call.name, call.arguments)

    def _result(self, sent: Sent) -> Iterator[Event]:
        call_id = sent.tool_call_id or self._call_id
        yield from self._tell([one for one in self._untold if one == call_id or self._calls[one].chunked])
        if call := self._calls.get(call_id):
            call.answered = True
        if not (call and call.inner):
            self._call_of_result[sent.message_id] = call_id
            self._texts.next_reply()
            if call and sent.content == pydantic_ai.OUTPUT_TAKEN:
                self._output = pydantic_ai.output_text(call.arguments)
            yield events.ToolResult(call_id, as_text("" if sent.content is None else sent.content))

    def _take_snapshot(self, snapshot: Snapshot) -> Iterator[Event]:
        self._snapshot, self._spoke_since, self._covered = snapshot, False, self._texts.ended()
        for call_id, output in snapshot.results().items():
            if (call := self._calls.get(call_id)) and not call.answered and call_id not in self._old_calls:
                yield from self._result(Sent(tool_call_id=call_id, content=output))

    def _seal(self, entity_id: str, value: str | None) -> None:
        if entity_id in self._calls:
            self._memory.seal(entity_id).call = value
        elif entity_id in self._call_of_result:
            self._memory.seal(self._call_of_result[entity_id]).result = value
        elif not any(entity_id in ids for ids in (self._inner_ids, self._known_ids, self._text_ids)):
            content = "".join(self._reasoning.get(entity_id, ()))
            self._signed.append(
                {"id": entity_id, "role": "reasoning", "content": content, "encryptedValue": value}
            )

    def _finish(self, sent: Sent) -> Iterator[Event]:
        yield from self._tell(list(self._untold))
        yield from self._texts.end_all()
        outcome = _outcome(sent.outcome or "success")
        pauses = [self._pause(interrupt) for interrupt in outcome.interrupts or ()] or self._old_pauses()
        ending = events.Done() if pauses else finished(outcome.type)
        if isinstance(ending, events.Failure):
            yield events.Failure(f"the run ended with the outcome {outcome.type!r}")
            return
        closing = self._closing(sent.result, paused=bool(pauses))
        # Before protocol 1.0, only a call with no result and no answer shows that the client should run it.
        pending = outcome.pending_tool_call_ids or ([] if self._texts else self._without_result())
        if pending and not pauses:
            names = (self._calls[one].name for one in pending if one in self._calls)
            yield events.Failure(f"the agent waits for its client to run a tool: {', '.join(names)}")
            return
        yield from closing
        self._memory.forget_copy_of(self._snapshot.messages)
        yield events.Memo(self._memory.memo(self._vars, paused=bool(pauses)))
        yield from pauses
        yield ending if pauses or ending.reason else finished(sent.finish_reason)

    def _closing(self, result: Any, *, paused: bool) -> list[Event]:
        """What the end of the run changes in the answer, or adds to it."""
        kept, last = self._snapshot.texts(), self._snapshot.last_id()
        if self._spoke_since:
            closing = self._texts.settle(kept, None, self._covered)
        else:
            is_answer = last and kept.get(last) and (last in self._text_ids or last not in self._known_ids)
            closing = self._texts.settle(kept, last if is_answer else None, len(self._texts))
            self._memory.last_message_id = last or self._memory.last_message_id
        given = "" if result is None or result == {} else as_text(result)
        if self._output:
            return closing + self._texts.say(given or self._output)
        if not (paused or self._spoke_since):
            closing += self._texts.say(self._snapshot.tools_answer(self._calls, self._memory.state))
        return closing if self._texts else self._texts.say(given)

    def _without_result(self) -> list[str]:
        return [call_id for call_id, call in self._calls.items() if not (call.inner or call.answered)]

    def _pause(self, interrupt: Interrupt) -> events.Pause:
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
    for counts in sent.usage if isinstance(sent.usage, list) else [sent.usage]:
        if isinstance(counts, dict):
            yield events.Usage(*(token_count(counts.get(name)) for name in _COUNTS))


def _failure(sent: Sent) -> events.Failure:
    words = as_text(sent.message or sent.error or sent.detail or "an error event with no message")
    return events.Failure(f"{words} ({as_text(sent.code)})" if sent.code else words)


def _outcome(given: Any) -> Outcome:
    try:
        return Outcome(given) if isinstance(given, str) else msgspec.convert(given, Outcome)
    except msgspec.ValidationError as error:
        raise EngineError(f"the last event's `outcome` is unreadable: {error}") from None
