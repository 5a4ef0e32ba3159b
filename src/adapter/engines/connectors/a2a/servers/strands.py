"""Strands' `A2AServer`, whose interrupts are asked and answered in data parts."""

import re
from typing import Any

from adapter.engines.connectors.a2a.client import Client
from adapter.engines.connectors.a2a.servers.base import USERS_TURN, Resumption, Server, data_of
from adapter.engines.connectors.a2a.shapes import Content, Result, RpcError
from adapter.engines.connectors.langgraph.interrupts import question_in
from adapter.engines.toolkit.loose_json import Json, as_object, json_in, string
from adapter.engines.toolkit.strands_interrupts import HAND_OFF, is_open_question
from adapter.model.events import Pause, arguments_text
from adapter.model.turn import Answer

_STOCK_QUESTION = re.compile(r'Approve "([^"]+)"[^\n]*\n  Input: (.*)', re.DOTALL)
_OUT_OF_STEP = ("awaiting an interrupt response", "no interrupt is pending", "No pending interrupt")


class Strands(Server):
    name = "strands"
    forgets = False
    tells_of_crashes = True

    @classmethod
    def made(cls, pause: Pause) -> bool:
        return super().made(pause) or bool(_stored_interrupts(pause))

    def sent(self, result: Result) -> bool:
        if result.artifact:
            return result.artifact.name == "agent_response"
        return bool(result.status and _interrupts(data_of(result.status.message)))

    def kept(self, task: Result) -> bool:
        return self.sent(task) or any(self.sent(Result(artifact=each)) for each in task.artifacts or ())

    def pauses(self, message: Content, question: str, token: Json) -> list[Pause]:
        return [_pause(each, token) for each in _interrupts(self.dialect.incoming(data_of(message)))]

    async def resumption(self, client: Client) -> Resumption | None:
        responses = [
            {"interruptResponse": {"interruptId": its_id, "response": self._response(answer)}}
            for answer in self.turn.answers
            for its_id in _ids(answer.pause)
        ]
        return Resumption([*map(self.dialect.data, responses)], self._takes_text) if responses else None

    def is_lost(self, error: RpcError) -> bool:
        return any(words in error.message for words in _OUT_OF_STEP)

    def _takes_text(self, answer: Answer) -> bool:
        pause, setting = answer.pause, self.settings.text_on_interrupt
        if not (answer.typed and answer.text):
            return False
        if pause.name == USERS_TURN or setting:
            return pause.name == USERS_TURN or setting == "resume"
        return is_open_question(answer)

    def _response(self, answer: Answer) -> str | bool:
        if self._takes_text(answer):
            return answer.text
        return self.settings.approve_with if answer.approve else self.settings.refuse_with


def _interrupts(data: list[Any]) -> list[Json]:
    listed = (each for part in data if isinstance(each := as_object(part).get("interrupts"), list))
    return [each for found in listed for each in found if string(as_object(each).get("interruptId"))]


def _pause(interrupt: Json, token: Json) -> Pause:
    name, reason = string(interrupt.get("name")) or "interrupt", interrupt.get("reason")
    question, arguments = question_in(reason), arguments_text(reason)
    if stock := _STOCK_QUESTION.fullmatch(question):
        name, arguments = stock[1], arguments_text(stock[2])
    name = USERS_TURN if name == HAND_OFF else name
    return Pause(interrupt["interruptId"], name, arguments, question, token={**token, "interrupt": True})


def _ids(pause: Pause) -> list[str]:
    if pause.token.get("interrupt"):
        return [pause.id]
    return [each["interruptId"] for each in _stored_interrupts(pause)]


def _stored_interrupts(pause: Pause) -> list[Json]:
    """Those of a pause that was stored as a plain one."""
    data = as_object(json_in(pause.arguments)).get("data")
    return _interrupts(data) if isinstance(data, list) else []
