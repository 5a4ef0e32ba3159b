"""Reads one run's stream. It closes no item, and its final output has neither results nor their order."""

import uuid
from collections.abc import Iterator

from adapter.config.agent import AgentSettings
from adapter.engines.answer.file_line import file_line
from adapter.engines.connectors.openai_style.base import failure, unrun, usage_of
from adapter.engines.connectors.openai_style.calls import SentCall
from adapter.engines.connectors.responses.devui import pauses
from adapter.engines.toolkit.inline_files import made_file
from adapter.engines.toolkit.loose_json import Json, as_object, json_in, objects, string
from adapter.model import events
from adapter.model.events import Event, arguments_text, as_text

# DevUI writes these into the answer for content that it has no event for, such as a hosted tool's.
_NOTICES = ("Warning: Unknown content type: ", "Unknown event: ")


class DevUiReader:
    def __init__(self, settings: AgentSettings) -> None:
        self.pauses: dict[str, events.Pause] = {}
        self.last: events.Done | events.Failure | None = None
        self._settings = settings
        self._open: dict[str, str] = {}  # an item to the message that it is writing
        self._unreported: dict[str, SentCall] = {}
        self._waiting: dict[str, str] = {}
        self._has_begun = False

    def read(self, sent: Json) -> Iterator[Event]:
        item = as_object(sent.get("item"))
        match string(sent.get("type")).removeprefix("response."):
            case "output_text.delta" | "refusal.delta" as kind:
                yield from self._delta(sent, refusal=kind == "refusal.delta")
            case "reasoning_text.delta":
                yield events.Reasoning(string(sent.get("delta")))
            case "output_item.added":
                yield from self._item(item)
            case "output_item.done":  # an executor has ended
                yield from self._end_message(string(item.get("id")))
            case "function_call_arguments.delta" if call := self._unreported.get(string(sent.get("item_id"))):
                call.pieces.append(string(sent.get("delta")))
            case "function_result.complete":
                yield from self._result(sent)
            case "function_approval.requested":
                self._wait(pauses.approval(sent))
            # Before its first step, a workflow repeats the open requests of its other conversations.
            case "request_info.requested" if self._has_begun:
                self._wait(pauses.request(sent))
            case "completed" | "failed" | "cancelled" as status:
                yield from self._end(as_object(sent.get("response")), status)
            case "error" | "" if sent.get("message") or sent.get("error"):
                self.last = failure(sent.get("error") or sent)

    def _delta(self, sent: Json, *, refusal: bool) -> Iterator[Event]:
        text, about = string(sent.get("delta")), as_object(sent.get("metadata"))
        if not text or (text.startswith(_NOTICES) and text.endswith("\n")):
            return
        if _is_intermediate(about):
            yield events.Reasoning(text)
            return
        if (name := self._open.get(item := string(sent.get("item_id")))) is None:
            if not about:  # an agent goes on, so its provider ran the calls. In a workflow it may be another
                yield from self._report_calls()
                self._waiting.clear()
            name = self._open[item] = uuid.uuid4().hex
            if refusal:
                yield events.MessageStart(name, refusal=True)
        yield events.Text(text, name, step=string(about.get("executor_id")))

    def _item(self, item: Json) -> Iterator[Event]:
        match item:
            case {"type": "function_call", "call_id": str(call_id), "name": str(name)}:
                self._unreported[call_id] = SentCall(call_id, name)
                yield from self._end_messages()
            case {"type": "message", "content": [_, *_] as parts}:
                text = "".join(string(part.get("text")) for part in objects(parts))
                yield from _output(text, as_object(item.get("metadata")))
            case {"type": "output_image" | "output_file"}:
                url, filename = string(item.get("image_url") or item.get("file_url")), item.get("filename")
                if url.startswith("data:"):
                    yield made_file(self._settings, filename, None, url)
                else:
                    yield events.WholeText(uuid.uuid4().hex, file_line(filename or "image"))
            case {"type": "output_data", "data": str(url)} if url.startswith("data:"):
                yield made_file(self._settings, None, None, url)
            case {"type": "executor_action", "executor_id": str(step)}:
                self._has_begun = True
                yield events.Progress(step)

    def _result(self, sent: Json) -> Iterator[Event]:
        yield from self._end_messages()
        call_id, output = string(sent.get("call_id")), as_text(sent.get("output") or "")
        if call := self._unreported.pop(call_id, None):
            yield _tool_call(call)
        self._waiting.pop(call_id, None)
        if sent.get("status") == "incomplete":
            yield events.ToolResult(call_id, error=output or "the call failed")
        else:
            yield events.ToolResult(call_id, output)

    def _wait(self, pause: events.Pause) -> None:
        self.pauses[pause.id] = pause

    def _report_calls(self) -> Iterator[Event]:
        for call in self._unreported.values():
            self._waiting[call.id] = call.name
            yield _tool_call(call)
        self._unreported.clear()

    def _end_message(self, item: str) -> Iterator[Event]:
        if name := self._open.pop(item, None):
            yield events.WholeText(name)

    def _end_messages(self) -> Iterator[Event]:
        for item in list(self._open):
            yield from self._end_message(item)

    def _end(self, response: Json, status: str) -> Iterator[Event]:
        if usage := usage_of(response.get("usage")):
            yield usage
        yield from self._end_messages()
        yield from self._report_calls()
        if status != "completed":
            self.last = failure(response.get("error") or f"the response is {status}")
        elif self._waiting and not self.pauses:
            self.last = unrun(list(self._waiting.values()))
        else:
            self.last = events.Done()


def _is_intermediate(about: Json) -> bool:
    return about.get("workflow_output_kind") == "intermediate"


def _tool_call(call: SentCall) -> events.ToolCall:
    return events.ToolCall(call.id, call.name, arguments_text(call.arguments))


def _output(text: str, about: Json) -> Iterator[Event]:
    """What a workflow has yielded whole. DevUI sends any value that is no string as indented JSON."""
    value = json_in(text) if text.startswith("{\n") else None
    response = as_object(as_object(value).get("agent_response", value))
    is_response = response.get("type") == "agent_response"
    texts = list(_answers_in(response)) if is_response else [text]
    if _is_intermediate(about):
        yield from (events.Reasoning(f"{each}\n\n") for each in texts)
    elif value is not None and not is_response:
        yield events.Data(value)
    else:
        step = string(about.get("executor_id"))
        yield from (events.WholeText(uuid.uuid4().hex, each, step=step) for each in texts)


def _answers_in(response: Json) -> Iterator[str]:
    for message in objects(response.get("messages")):
        parts = objects(message.get("contents")) if message.get("role") == "assistant" else ()
        if text := "".join(string(part.get("text")) for part in parts if part.get("type") == "text"):
            yield text
