"""Turns the events of one AG-UI run into plain events."""

import uuid
from collections.abc import Container, Iterator
from typing import Any

import msgspec

from adapter.config.agent import AgentSettings
from adapter.engines.connectors.ag_ui.calls import Call
from adapter.engines.connectors.ag_ui.dialects import pydantic_ai
from adapter.engines.connectors.ag_ui.dialects.plain import Dialect, Withdrawal
from adapter.engines.connectors.ag_ui.memory import Memory
from adapter.engines.connectors.ag_ui.progress import progress_text
from adapter.engines.connectors.ag_ui.shapes import Outcome, Sent
from adapter.engines.connectors.ag_ui.snapshot import Snapshot
from adapter.engines.connectors.ag_ui.texts import Texts
from adapter.engines.connectors.ag_ui.tool_output import tool_output
from adapter.engines.errors import EngineError
from adapter.engines.toolkit.finish_reasons import finished
from adapter.engines.toolkit.loose_json import Json
from adapter.model import events
from adapter.model.events import Event, as_text, token_count
from adapter.model.rounds import NO_RESULT

_COUNTS = ("inputTokens", "outputTokens", "cachedInputTokens", "reasoningTokens")


class AgUiReader:
    def __init__(self, settings: AgentSettings, request: Json, memory: Memory, dialect: Dialect) -> None:
        self.dialect = dialect
        """It changes if the run shows another."""
        self.may_be_replayed = False
        """The run is not the one that was asked for, so its text is held."""
        self._settings = settings
        self._course = dialect.course
        self._calls, self._offered = dialect.course.calls, dialect.course.offered
        self._memory = memory
        self._cancels = any(entry["status"] == "cancelled" for entry in request.get("resume", ()))
        self._known_ids = {message["id"] for message in request["messages"]} | {memory.last_message_id}
        self._old_calls = {message.get("toolCallId") for message in request["messages"]}
        self._old_calls -= self._calls.earlier.keys()
        self._text_ids: set[str | None] = set()
        self._inner_ids: set[str | None] = set()
        self._texts = Texts(uuid.uuid4().hex, self._writer)
        self._text_id: str | None = None
        self._opening = Sent()
        """The first event of the message that is being written."""
        self._step = ""
        self._reasoning_id: str | None = None
        self._reasoning: dict[str | None, list[str]] = {}
        self._signed: list[dict[str, Any]] = []
        self._call_of_result: dict[str | None, str] = {}
        self._snapshot = Snapshot([])
        self._covered = 0
        """How many passages had been said when the snapshot came."""
        self._spoke_since = False
        self._output = ""

    @property
    def saw_snapshot(self) -> bool:
        return bool(self._snapshot.messages)

    def read(self, sent: Sent) -> Iterator[Event]:
        """The run's last event ends with `Done` or `Failure`."""
        for each in self.dialect.translate(sent):
            if isinstance(each, Withdrawal):
                yield from self._texts.withdraw(each.message_ids)
            else:
                yield from self._read(each)

    def withdraw(self) -> list[Event]:
        return self._texts.withdraw()

    def _read(self, sent: Sent) -> Iterator[Event]:
        match sent.type:
            case "TEXT_MESSAGE_CONTENT" | "TEXT_MESSAGE_CHUNK" | "TEXT_MESSAGE_START":
                yield from self._text(sent)
            case "TEXT_MESSAGE_END":
                yield from self._texts.end(sent.message_id or self._text_id)
            case "REASONING_MESSAGE_CONTENT" | "REASONING_MESSAGE_CHUNK" | "THINKING_TEXT_MESSAGE_CONTENT":
                yield from self._think(sent)
            case "TOOL_CALL_START" | "TOOL_CALL_ARGS" | "TOOL_CALL_CHUNK":
                self._calls.collect(sent, self._course.said)
            case "TOOL_CALL_END":
                yield from self._tell([sent.tool_call_id or self._calls.current])
            case "TOOL_CALL_RESULT":
                yield from self._result(sent)
            case "REASONING_ENCRYPTED_VALUE":
                self._seal(sent.entity_id or "", sent.encrypted_value)
            case "STEP_STARTED" | "ACTIVITY_SNAPSHOT" | "ACTIVITY_DELTA":
                if sent.step_name and not sent.subagent_run_id:
                    self._step = as_text(sent.step_name)
                if "progress" in self._settings.show:
                    yield events.Progress(progress_text(sent))
            case "STATE_SNAPSHOT":
                self._memory.state, self._course.has_state = sent.snapshot, True
            case "STATE_DELTA":
                self._memory.patch(sent.delta)
                self._course.last_change = self._course.last_change or sent
            case "MESSAGES_SNAPSHOT" if isinstance(sent.messages, list):
                yield from self._take_snapshot(Snapshot(sent.messages))
            case "CUSTOM" if sent.name == pydantic_ai.REJECTED and not sent.subagent_run_id:
                yield from self._texts.withdraw_reply()
            case "RUN_FINISHED":
                yield from usage(sent)
                yield from self._finish(sent)
            case "RUN_ERROR":
                yield from usage(sent)
                yield _failure(sent)
            case "error" | "ERROR":
                yield _failure(sent)
            case "" if sent.error or sent.detail:
                yield _failure(sent)

    def _is_inner(self, sent: Sent, message_id: str | None) -> bool:
        """Whether a message is not the agent's own. Only its first event need say so."""
        if sent.subagent_run_id or sent.role not in (None, "assistant", "reasoning"):
            self._inner_ids.add(message_id)
        return message_id in self._inner_ids

    def _text(self, sent: Sent) -> Iterator[Event]:
        self._text_id = sent.message_id or self._text_id
        if self._is_inner(sent, self._text_id):
            return
        if sent.type == "TEXT_MESSAGE_START" or self._opening.message_id != self._text_id:
            self._opening = sent
        if sent.type == "TEXT_MESSAGE_START":
            self._texts.start(self._text_id)
        if not sent.delta:
            return
        if self._calls.open:
            yield from self._tell([call.id for call in self._calls.open.values() if call.chunked])
        self._course.said += 1
        self._memory.last_message_id, self._spoke_since, self._output = self._text_id, True, ""
        self._course.last_change = None
        self._text_ids.add(self._text_id)
        yield from self._texts.more(self._text_id, as_text(sent.delta))

    def _writer(self) -> tuple[str, bool]:
        step, tentative = self.dialect.writer(self._opening, self._step)
        return step, tentative or self.may_be_replayed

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
        self._course.last_change = sent
        if (earlier := self._calls.earlier.pop(call_id, None)) and not call:
            yield earlier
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
            call = self._calls.get(call_id)
            if output == NO_RESULT:  # the stand-in that was sent for a call of an earlier turn
                self._calls.earlier.pop(call_id, None)
            is_open = not call.answered if call else call_id in self._calls.earlier
            if is_open and call_id not in self._old_calls:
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
        interrupts = outcome.interrupts or []
        users_turn = self.dialect.users_turn(interrupts)
        pauses = [] if users_turn else self._located(self.dialect.pauses(interrupts))
        as_asked = pauses or users_turn or (self._cancels and outcome.type == "cancelled")
        ending = events.Done() if as_asked else finished(outcome.type)
        if isinstance(ending, events.Failure):
            yield events.Failure(f"the run ended with the outcome {outcome.type!r}")
            return
        ending = ending if pauses or ending.reason else finished(sent.finish_reason)
        last_calls = {} if pauses else self._last_calls()
        asks = any(call.name in self._offered for call in self._calls.values() if not call.answered)
        passages = len(self._texts)
        closing = self._closing(sent.result, paused=bool(pauses) or asks)
        self._course.said += len(self._texts) - passages
        waiting = [] if as_asked or ending != events.Done() else self._waiting(outcome, last_calls)
        if strangers := [call.name for call in waiting if call.name not in self._offered]:
            yield events.Failure(f"the agent waits for its client to run a tool: {', '.join(strangers)}")
            return
        yield from closing
        yield from _data(sent.result)
        self._memory.forget_copy_of(self._snapshot.messages)
        self._memory.waits, self._memory.users_turn = bool(pauses or waiting), users_turn
        yield from pauses
        for call in waiting:
            yield events.FunctionCall(call.id, call.name, call.arguments, self.dialect.call_token())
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
        return self._calls.waiting(self._offered, self._course.said, last_calls)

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

    def _located(self, pauses: list[events.Pause]) -> list[events.Pause]:
        """Adds to each pause where it waits. Calls of the caller's tools beside it close with its answer."""
        asked = {pause.call_id for pause in pauses}
        unanswered = (call for call in self._calls.values() if not call.answered and call.id not in asked)
        where: Json = {"thread": self._course.thread_id, "server": self.dialect.name}
        if unrun := [call.id for call in unanswered if call.name in self._offered]:
            where["unrun"] = unrun
        return [msgspec.structs.replace(pause, token=pause.token | where) for pause in pauses]


def _data(result: Any) -> Iterator[Event]:
    """Gives the run's result as data. One in words is none, unless the words are JSON."""
    if isinstance(result, str):
        try:
            result = msgspec.json.decode(result, type=dict[str, Any] | list[Any])
        except (msgspec.DecodeError, RecursionError):
            return
    if result is not None and result != {}:
        yield events.Data(result)


def usage(sent: Sent) -> Iterator[Event]:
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
