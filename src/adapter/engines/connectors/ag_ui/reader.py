"""Turns the events of one AG-UI run into plain events."""

from collections.abc import Container, Iterator
from typing import Any

import msgspec

from adapter.config.agent import AgentSettings
from adapter.engines.connectors.ag_ui import agno, mastra, pydantic_ai
from adapter.engines.connectors.ag_ui.calls import Call, Calls
from adapter.engines.connectors.ag_ui.memory import Memory
from adapter.engines.connectors.ag_ui.progress import progress_text
from adapter.engines.connectors.ag_ui.shapes import Interrupt, Outcome, Sent
from adapter.engines.connectors.ag_ui.snapshot import Snapshot
from adapter.engines.connectors.ag_ui.texts import Texts
from adapter.engines.connectors.ag_ui.tool_output import tool_output
from adapter.engines.errors import EngineError
from adapter.engines.toolkit.finish_reasons import finished
from adapter.model import events
from adapter.model.events import Event, arguments_text, as_text, token_count

_COUNTS = ("inputTokens", "outputTokens", "cachedInputTokens", "reasoningTokens")


class AgUiReader:
    def __init__(
        self,
        settings: AgentSettings,
        request: dict[str, Any],
        memory: Memory,
        variables: dict[str, Any],
        output_bytes: int,
    ) -> None:
        self._settings = settings
        self._thread_id = request["threadId"]
        self._offered = {tool["name"] for tool in request["tools"]}
        self._repeats = agno.Repeats(self._offered)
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
        self._calls = Calls(output_bytes)
        self._said = 0
        """How many pieces of text have come."""
        self._call_of_result: dict[str | None, str] = {}
        self._snapshot = Snapshot([])
        self._covered = 0
        """How many passages had been said when the snapshot came."""
        self._spoke_since = False
        self._output = ""
        self._old_interrupts: list[Any] = []

    def read(self, sent: Sent) -> Iterator[Event]:
        for each in self._repeats.without(sent) if self._offered else (sent,):
            yield from self._read(each)

    def _read(self, sent: Sent) -> Iterator[Event]:
        match sent.type:
            case "TEXT_MESSAGE_CONTENT" | "TEXT_MESSAGE_CHUNK" | "TEXT_MESSAGE_START":
                yield from self._text(sent)
            case "TEXT_MESSAGE_END":
                yield from self._texts.end(sent.message_id or self._text_id)
            case "REASONING_MESSAGE_CONTENT" | "REASONING_MESSAGE_CHUNK" | "THINKING_TEXT_MESSAGE_CONTENT":
                yield from self._think(sent)
            case "TOOL_CALL_START" | "TOOL_CALL_ARGS" | "TOOL_CALL_CHUNK":
                self._calls.collect(sent, self._said)
            case "TOOL_CALL_END":
                yield from self._tell([sent.tool_call_id or self._calls.current])
            case "TOOL_CALL_RESULT":
                yield from self._result(sent)
            case "REASONING_ENCRYPTED_VALUE":
                self._seal(sent.entity_id or "", sent.encrypted_value)
            case "STEP_STARTED" | "ACTIVITY_SNAPSHOT" | "ACTIVITY_DELTA" if "progress" in self._settings.show:
                yield events.Progress(progress_text(sent))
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
        if self._calls.open:
            yield from self._tell([call.id for call in self._calls.open.values() if call.chunked])
        self._said += 1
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

    def _tell(self, call_ids: list[str]) -> Iterator[Event]:
        """Gives the calls whose arguments are now whole. Only the run's end shows which are the caller's."""
        for call_id in call_ids:
            if (call := self._calls.open.pop(call_id, None)) and not call.inner:
                if self._signed:
                    self._memory.seal(call_id).reasoning, self._signed = self._signed, []
                yield from self._texts.before_call(call.parent)
                if call.name not in self._offered:
                    yield events.ToolCall(call_id, call.name, call.arguments)

    def _result(self, sent: Sent) -> Iterator[Event]:
        call_id = sent.tool_call_id or self._calls.current
        yield from self._tell(
            [one.id for one in self._calls.open.values() if one.id == call_id or one.chunked]
        )
        call = self._calls.get(call_id)
        is_new = not call.answered if call else call_id not in self._old_calls
        if call:
            call.answered = True
        if call and call.inner:
            return
        self._call_of_result[sent.message_id] = call_id
        self._texts.next_reply()
        if call and call.name in self._offered:  # the server dealt with it, as when it is malformed
            yield events.ToolCall(call_id, call.name, call.arguments)
        if call and sent.content == pydantic_ai.OUTPUT_TAKEN:
            self._output = pydantic_ai.output_text(call.arguments)
        output, files = tool_output(sent.content, self._settings)
        yield events.ToolResult(call_id, output)
        yield from files if is_new else ()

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
        yield from self._tell(list(self._calls.open))
        yield from self._texts.end_all()
        outcome = _outcome(sent.outcome or "success")
        pauses = self._pauses(outcome.interrupts or []) or self._old_pauses()
        ending = events.Done() if pauses else finished(outcome.type)
        if isinstance(ending, events.Failure):
            yield events.Failure(f"the run ended with the outcome {outcome.type!r}")
            return
        reason = sent.finish_reason or mastra.finish_reason(
            sent, calls_wait=bool(outcome.pending_tool_call_ids)
        )
        ending = ending if pauses or ending.reason else finished(reason)
        last_calls = {} if pauses else self._last_calls()
        asks = any(call.name in self._offered for call in self._calls.values() if not call.answered)
        passages = len(self._texts)
        closing = self._closing(sent.result, paused=bool(pauses) or asks)
        self._said += len(self._texts) - passages
        waiting = [] if pauses or ending != events.Done() else self._waiting(outcome, last_calls)
        if strangers := [call.name for call in waiting if call.name not in self._offered]:
            yield events.Failure(f"the agent waits for its client to run a tool: {', '.join(strangers)}")
            return
        yield from closing
        yield from mastra.withdrawal(sent)
        yield from _data(sent.result)
        self._memory.forget_copy_of(self._snapshot.messages)
        yield events.Memo(self._memory.memo(self._vars, paused=bool(pauses or waiting)))
        yield from pauses
        for call in waiting:
            yield self._repeats.marked(events.FunctionCall(call.id, call.name, call.arguments))
        yield ending

    def _last_calls(self) -> Container[str]:
        """The calls that end the closing snapshot. A model that does not stream shows them only there."""
        calls = {} if self._spoke_since else self._snapshot.last_calls()
        streamed = {call.name for call in self._calls.values() if not call.answered}  # maybe under other ids
        for call_id, (name, arguments) in calls.items():
            if not (call_id in self._calls or call_id in self._old_calls or name in streamed):
                self._calls[call_id] = Call(call_id, name, pieces=[arguments])
        return calls

    def _waiting(self, outcome: Outcome, last_calls: Container[str]) -> list[Call]:
        """The calls that the run has left to its client. A server need not list them."""
        if listed := outcome.pending_tool_call_ids:
            return [self._calls.get(one) or Call(one, f"the unknown call {one}") for one in listed]
        return self._calls.waiting(self._offered, self._said, last_calls)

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

    def _pauses(self, interrupts: list[Interrupt]) -> list[events.Pause]:
        """An approval comes first. Calls of the caller's tools beside it are closed when it is answered."""
        asked = {interrupt.tool_call_id for interrupt in interrupts}
        unanswered = (call for call in self._calls.values() if not call.answered and call.id not in asked)
        unrun = [call.id for call in unanswered if call.name in self._offered]
        return [self._pause(interrupt, {"unrun": unrun} if unrun else {}) for interrupt in interrupts]

    def _pause(self, interrupt: Interrupt, unrun: dict[str, Any]) -> events.Pause:
        question = interrupt.message or ""
        name, arguments = interrupt.reason or "input_required", as_text({"question": question})
        if call := self._calls.get(interrupt.tool_call_id or ""):
            name, arguments = call.name, call.arguments
        elif held_back := mastra.waiting_call(interrupt):
            name, arguments = held_back
        token = {"thread": self._thread_id, "schema": interrupt.response_schema} | unrun
        return events.Pause(interrupt.id, name, arguments, question, interrupt.tool_call_id, token)

    def _old_pauses(self) -> list[events.Pause]:
        """At most one, since the old way to resume takes one value."""
        token = {"thread": self._thread_id, "schema": None, "command": True}
        return [
            events.Pause("interrupt", "input_required", arguments_text(value), as_text(value), token=token)
            for value in self._old_interrupts[:1]
        ]


def _data(result: Any) -> Iterator[Event]:
    """A result in words is none, unless the words are JSON."""
    if isinstance(result, str):
        try:
            result = msgspec.json.decode(result, type=dict[str, Any] | list[Any])
        except (msgspec.DecodeError, RecursionError):
            return
    if result is not None and result != {}:
        yield events.Data(result)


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
