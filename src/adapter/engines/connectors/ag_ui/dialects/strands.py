"""ag-ui-strands, in front of one agent or of a swarm or graph."""

from collections.abc import Iterable
from typing import ClassVar

from msgspec.structs import replace

from adapter.engines.connectors.ag_ui.dialects.plain import (
    YES_OR_NO,
    Course,
    Dialect,
    Keeps,
    ReadsHistory,
    Withdrawal,
)
from adapter.engines.connectors.ag_ui.shapes import Interrupt, Sent
from adapter.engines.connectors.langgraph.interrupts import question_in
from adapter.engines.errors import HttpError
from adapter.engines.toolkit.loose_json import Json, as_object, json_in, string
from adapter.engines.toolkit.reply_schema import Filled
from adapter.engines.transport.link import Link
from adapter.model.events import Pause, arguments_text
from adapter.model.turn import Answer

_NOT_WAITING = ("UNKNOWN_INTERRUPT_ID", "PENDING_INTERRUPTS", "INTERRUPT_RESUME_ERROR")
_NO_BODY = "Content-Type must be application/json or application/*+json"


class Strands(Dialect):
    """With a session manager it reads only the last message, and nothing shows whether it has one."""

    name = "strands"
    keeps: ClassVar[Keeps] = "thread"
    reads_history: ClassVar[ReadsHistory] = "maybe"

    def __init__(self, course: Course) -> None:
        super().__init__(course)
        self._stop_reason: str | None = None

    @staticmethod
    def recognises(sent: Sent) -> bool:
        match sent.outcome:
            case {"interrupts": [{"id": str(interrupt_id)}, *_]}:
                return interrupt_id.startswith(("v1:tool_call:", "v1:before_tool_call:"))
        return sent.type == "RAW" and sent.source == "strands"

    @staticmethod
    async def answers_at(url: str, link: Link, headers: dict[str, str]) -> bool:
        """Whether the server is this one, which refuses a request with no body in words of its own."""
        try:
            async with link.open("POST", url, headers=headers, harmless=True):
                return False
        except HttpError as error:
            return _NO_BODY in error.body

    def has_forgotten(self, sent: Sent) -> bool:
        return not self.course.events and sent.code in _NOT_WAITING

    def translate(self, sent: Sent) -> Iterable[Sent | Withdrawal]:
        match sent:
            case Sent(type="CUSTOM", name="AgentStopped", value={"stop_reason": str(reason)}):
                self._stop_reason = reason
            case Sent(type="CUSTOM", name="MultiAgentNodeStatus", value={"status": "failed"}):
                self._stop_reason = f"the node {sent.value.get('node_id')} failed"
            case Sent(type="RUN_FINISHED") if self._stop_reason:
                return (replace(sent, finish_reason=self._stop_reason),)
        return (sent,)

    def pause(self, interrupt: Interrupt) -> Pause:
        """An interrupt of the agent's own names its call only within its id."""
        pause = super().pause(interrupt)
        if interrupt.response_schema:
            return pause
        reason = as_object(interrupt.metadata).get("reason")
        question = question_in(reason)
        token: Json = {"schema": YES_OR_NO}
        call = next((each for each in self.course.calls.unanswered() if each.id in interrupt.id), None)
        if call is None:
            return replace(pause, arguments=arguments_text(reason), question=question, token=token)
        if question.endswith("?") and [*as_object(json_in(call.arguments)).values()] == [question]:
            token = {"schema": None}  # the call is nothing but a question of the model's
        return Pause(interrupt.id, call.name, call.arguments, question, call.id, token)

    @classmethod
    def payload(cls, answer: Answer) -> Filled | None:
        """The value that answers an interrupt. The agent's code may only test whether it is true."""
        schema = answer.pause.token["schema"]
        if answer.approve is None and schema in (None, YES_OR_NO):
            if isinstance(given := json_in(answer.text), dict | list):
                return Filled(given, True)
            if not schema:
                return Filled(answer.text, True)
        return super().payload(answer) if schema else Filled(bool(answer.approve))


class StrandsOrchestrator(Strands):
    """Each run starts afresh from the last message."""

    name = "strands-orchestrator"
    keeps = "nothing"
    reads_history = "never"
    ignores_lost_resume = True

    @staticmethod
    def recognises(sent: Sent) -> bool:
        return string(sent.step_name).startswith(("agent:", "multiagent:"))

    @staticmethod
    async def answers_at(url: str, link: Link, headers: dict[str, str]) -> bool:
        return False
