"""ag-ui-adk. It pauses at a call, as ADK's own server does, and takes the answer as that call's result."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from adapter.engines.connectors.adk import pauses as adk
from adapter.engines.connectors.ag_ui.calls import Call
from adapter.engines.connectors.ag_ui.dialects.adk_users import Users
from adapter.engines.connectors.ag_ui.dialects.plain import (
    Address,
    Course,
    Dialect,
    Resume,
    Withdrawal,
    needs_values,
    tool_message,
)
from adapter.engines.connectors.ag_ui.shapes import Interrupt, Sent
from adapter.engines.toolkit.loose_json import Json, as_object, json_in, objects, string
from adapter.model.events import Pause, as_text
from adapter.model.turn import Answer, Turn

_CHANGES = "confirm_changes"
_REQUESTS = (adk.CONFIRMATION, adk.INPUT, adk.CREDENTIAL, _CHANGES)
_PLACEHOLDER = "This tool call requires confirmation"
_SERVERS_KEYS = ("_ag_ui_", "user:", "app:", "pending_tool_calls", "lro_tool_call_id_remap")
_NOT_WAITING = ("UNKNOWN_INTERRUPT", "INTERRUPT_RESUME_REQUIRED", "INTERRUPT_RESUME_INCOMPLETE")


class Adk(Dialect):
    name = "adk"
    keeps = "thread"
    ignores_known_history = True

    def __init__(self, course: Course) -> None:
        super().__init__(course)
        self._users = Users.of(course.learnt)

    @staticmethod
    def recognises(sent: Sent) -> bool:
        if sent.type == "TOOL_CALL_START":
            return string(sent.tool_call_id).startswith("adk-") or sent.tool_call_name in _REQUESTS[:-1]
        return "_ag_ui_thread_id" in as_object(sent.snapshot)

    @staticmethod
    async def check(turn: Turn, address: Address, learnt: Json) -> None:
        Users.of(learnt).admit(turn.engine_user)

    def has_forgotten(self, sent: Sent) -> bool:
        """A result that no call waits for gives an empty run, or an error of ADK's."""
        if string(sent.message).startswith("Function call not found for function response"):
            return True
        return not self.course.events and (sent.type == "RUN_FINISHED" or sent.code in _NOT_WAITING)

    def translate(self, sent: Sent) -> Iterable[Sent | Withdrawal]:
        match sent.type:
            case "TOOL_CALL_START" if sent.tool_call_name in _REQUESTS:
                return (sent.as_inner(),)
            case "TOOL_CALL_RESULT" if _is_placeholder(sent.content):
                return ()
            case "MESSAGES_SNAPSHOT":
                messages = objects(sent.messages)
                kept = [each for each in messages if not _is_placeholder(each.get("content"))]
                return (replace(sent, messages=kept),)
            case "STATE_SNAPSHOT" if isinstance(sent.snapshot, dict):
                self._users.observe(sent.snapshot, self.course)
                own = {key: each for key, each in sent.snapshot.items() if not key.startswith(_SERVERS_KEYS)}
                return (replace(sent, snapshot=own),)
            case "RUN_FINISHED":
                return (*self._unsaid_answer(), sent)
        return (sent,)

    def writer(self, sent: Sent, step: str) -> tuple[str, bool]:
        return step, self._users.may_mix(self.course.turn.engine_user)

    def pauses(self, interrupts: list[Interrupt]) -> list[Pause]:
        course = self.course
        left = [call for call in course.calls.values() if not call.answered]
        # With no request, a call that ends the run is one of a long-running tool.
        calls = [call for call in left if call.name in _REQUESTS] or [
            call for call in left if call.name not in course.offered and call.said_before == course.said
        ]
        return [_pause(call, as_outcome=bool(interrupts)) for call in calls]

    @classmethod
    def resume(cls, answers: Sequence[Answer]) -> Resume | None:
        if not all(map(adk.can_answer, answers)):
            if all(answer.approve for answer in answers):
                raise needs_values()
            return None
        responses = [adk.response_part(answer)["functionResponse"] for answer in answers]
        for answer, each in zip(answers, responses, strict=True):
            if each["name"] == _CHANGES:
                each["response"] = {"accepted": bool(answer.approve)}
        taken = {a.pause.id for a in answers if a.pause.token["name"] != _CHANGES and adk.takes_text(a)}
        if answers[0].pause.token["as_outcome"]:
            entries = [
                {"interruptId": r["id"], "status": "resolved", "payload": r["response"]} for r in responses
            ]
            return Resume(entries, messages=[], taken=taken)
        calls = [
            {"id": each["id"], "type": "function", "function": {"name": each["name"], "arguments": "{}"}}
            for each in responses
        ]
        asked = {"id": f"{calls[0]['id']}-call", "role": "assistant", "toolCalls": calls}
        results = (tool_message(each["id"], each["response"]) for each in responses)
        return Resume(messages=[asked, *results], taken=taken)

    def _unsaid_answer(self) -> Iterator[Sent]:
        """Gives the answer that ADK does not send: a tool's last word, or an `output_schema`'s result."""
        course, answer = self.course, None
        if course.calls.unanswered() or not (last := course.last_change):
            return
        if last.type == "TOOL_CALL_RESULT":
            call = course.calls.get(last.tool_call_id or "")
            if call and call.name not in ("exit_loop", "transfer_to_agent"):
                answer = _unwrapped(last.content)
        elif not course.said:
            values = (change.get("value") for change in reversed(objects(last.delta)))
            answer = next((each for each in values if isinstance(each, dict | list)), None)
        if answer is not None and not any(call.name in _REQUESTS for call in course.calls.values()):
            yield Sent("TEXT_MESSAGE_CHUNK", "adk-result", as_text(answer))


def _pause(call: Call, *, as_outcome: bool) -> Pause:
    pause = adk.pause({"id": call.id, "name": call.name, "args": json_in(call.arguments)})
    return replace(pause, token=pause.token | {"as_outcome": as_outcome})


def _is_placeholder(content: Any) -> bool:
    return string(content).startswith(f'{{"error": "{_PLACEHOLDER}')


def _unwrapped(content: Any) -> Any:
    """Takes a result out of the wrapping that ADK gives one that is no object."""
    match json_in(as_text(content)):
        case {"result": value, **others} if not others:
            return value
    return content
