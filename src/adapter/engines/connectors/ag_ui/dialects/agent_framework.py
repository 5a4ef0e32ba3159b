"""Microsoft Agent Framework's endpoint, in front of an agent or a workflow."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from adapter.engines.connectors.ag_ui.dialects.plain import (
    APPROVAL,
    Course,
    Dialect,
    Resume,
    Withdrawal,
    entry,
)
from adapter.engines.connectors.ag_ui.shapes import Interrupt, Sent
from adapter.engines.toolkit.loose_json import Json, as_object, objects, string
from adapter.engines.toolkit.reply_schema import Filled
from adapter.engines.transport.body import Base64
from adapter.model.events import Pause, arguments_text
from adapter.model.turn import Answer, Attachment

_FOR_ITS_OWN_UI = ("confirm_changes", "request_info")
_COUNTS = {
    "inputTokens": "input_token_count",
    "outputTokens": "output_token_count",
    "cachedInputTokens": "cache_read_input_token_count",
    "reasoningTokens": "reasoning_output_token_count",
}
_REVIEWS = {"AgentRequestInfoResponse": "messages", "MagenticPlanReviewResponse": "review"}
"""The responses that approve with an empty list of messages, and the name of that list."""
_NO_OUTPUT = ("agent_response_update", "agent_response", "message")
_NOT_WAITING = ("_RESUME_NOT_FOUND", "_RESUME_REQUIRED", "_RESUME_MISSING_INTERRUPT")
_REFUSED = "I do not approve this."


class AgentFramework(Dialect):
    name = "agent-framework"

    def __init__(self, course: Course) -> None:
        super().__init__(course)
        self._usage: dict[int, Json] = {}
        """By step. Each count holds all the model's calls of its step so far."""
        self._steps = 0
        self._result: Any = None
        self._finish_reason: Any = None
        self._model_is_done = False

    @staticmethod
    def recognises(sent: Sent) -> bool:
        match sent:
            case Sent(type="CUSTOM", name="usage", value={"input_token_count": _}):
                return True
            case Sent(
                type="RUN_FINISHED", outcome={"interrupts": [{"metadata": {"agent_framework": _}}, *_]}
            ):
                return True
        return sent.name == "function_approval_request" or string(sent.step_name).startswith("superstep:")

    def has_forgotten(self, sent: Sent) -> bool:
        """A workflow that waits for nothing fails on a response before it starts."""
        is_workflows = (sent.code, sent.message) == ("RuntimeError", "Workflow execution failed.")
        return not self.course.events and (is_workflows or string(sent.code).endswith(_NOT_WAITING))

    def translate(self, sent: Sent) -> Iterable[Sent | Withdrawal]:
        if sent.type != "STATE_SNAPSHOT":
            self._model_is_done = sent.name == "usage"
        self._steps += sent.type == "STEP_STARTED"
        match sent:
            case Sent(type="TOOL_CALL_START", tool_call_name=name) if name in _FOR_ITS_OWN_UI:
                return (sent if name in self.course.offered else sent.as_inner(),)
            case Sent(type="STEP_STARTED", step_name=str(name)) if name.startswith("superstep:"):
                return ()
            case Sent(type="ACTIVITY_SNAPSHOT", activity_type="executor"):
                return ()  # it holds all that the step was given
            case Sent(type="CUSTOM", name="usage", value=dict(counts)):
                self._usage[self._steps] = {ours: counts.get(its) for ours, its in _COUNTS.items()}
            case Sent(type="CUSTOM", name="workflow_output"):
                self._take_output(sent.value)
            case Sent(type="STATE_SNAPSHOT") if self._is_structured_output():
                self._result = sent.snapshot
                return ()
            case Sent(type="RUN_FINISHED" | "RUN_ERROR"):
                usage, result = [*self._usage.values()], None if sent.outcome else self._result
                return (replace(sent, usage=usage, result=result, finish_reason=self._finish_reason),)
        return (sent,)

    def pause(self, interrupt: Interrupt) -> Pause:
        pause, told = super().pause(interrupt), _told(interrupt)
        if call := as_object(told.get("function_call")):
            # The schema's other fields edit the call's arguments.
            has_steps = "steps" in as_object(as_object(interrupt.response_schema).get("properties"))
            token = pause.token if has_steps and "confirmation_tool_call_id" in told else {"schema": APPROVAL}
            name, arguments = string(call.get("name")) or pause.name, arguments_text(call.get("arguments"))
            return replace(pause, name=name, arguments=arguments, token=token)
        data = told.get("data")
        if field := _REVIEWS.get(string(told.get("response_type"))):
            draft = _draft(as_object(data))
            arguments, token = arguments_text({"draft": draft}), {"review": field}
            return replace(pause, name="review", arguments=arguments, question=draft, token=token)
        takes_messages = as_object(interrupt.response_schema).get("type") == "array"
        token = {"messages": True} if takes_messages and _lists_objects(interrupt) else pause.token
        return replace(pause, arguments=arguments_text(data), token=token)

    def users_turn(self, interrupts: list[Interrupt]) -> str | None:
        is_handoffs = (
            len(interrupts) == 1 and _told(interrupts[0]).get("request_type") == "HandoffAgentUserRequest"
        )
        return interrupts[0].id if is_handoffs else None

    @classmethod
    def payload(cls, answer: Answer) -> Filled | None:
        token = answer.pause.token
        if field := token.get("review"):
            feedback = answer.further_words or _REFUSED
            return Filled({field: [] if answer.approve else [_message(feedback)]}, not answer.approve)
        if token.get("messages"):
            refused = answer.approve is False and not answer.typed
            return None if refused else Filled([_message(answer.text or "yes")], True)
        return super().payload(answer)

    @classmethod
    def next_message(cls, interrupt_id: str, text: str, files: Sequence[Attachment]) -> Resume | None:
        return Resume([entry(interrupt_id, Filled([_message(text, files)]))], messages=[])

    def _take_output(self, value: Any) -> None:
        """Notes a workflow's output, which is sent this way unless it is text."""
        first = value[0] if isinstance(value, list) and value else value
        if as_object(first).get("type") not in _NO_OUTPUT:
            self._result = value
        elif reason := as_object(value).get("finish_reason"):
            self._finish_reason = reason

    def _is_structured_output(self) -> bool:
        """Whether the state is the model's object, as with a `response_format`, when no text is sent."""
        return self._model_is_done and not (self.course.has_state or self.course.said)


def _told(interrupt: Interrupt) -> Json:
    return as_object(as_object(interrupt.metadata).get("agent_framework"))


def _lists_objects(interrupt: Interrupt) -> bool:
    return as_object(as_object(interrupt.response_schema).get("items")).get("type") == "object"


def _draft(data: Json) -> str:
    """What a review is about: a plan, or an agent's reply."""
    messages = objects([data.get("plan")]) or objects(as_object(data.get("agent_response")).get("messages"))
    contents = (part for each in messages[-1:] for part in objects(each.get("contents")))
    return "".join(string(part.get("text")) for part in contents if part.get("type") == "text")


def _message(text: str, files: Sequence[Attachment] = ()) -> Json:
    data = (
        {"type": "data", "uri": Base64(each, data_url=True), "media_type": each.media_type} for each in files
    )
    return {"role": "user", "contents": [{"type": "text", "text": text}, *data]}
