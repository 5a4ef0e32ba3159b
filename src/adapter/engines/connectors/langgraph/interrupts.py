"""Interrupts as pauses, and answers as the values that resume them."""

from collections.abc import Sequence
from typing import Any

import msgspec

from adapter.model.events import Pause, ToolCall, arguments_text
from adapter.model.turn import Answer

QUESTION_KEYS = ("question", "message", "prompt", "description")


def pauses(interrupts: list[dict[str, Any]], waiting: list[ToolCall]) -> list[Pause]:
    """`waiting` are the tool calls with no result. No interrupt at all is a static breakpoint."""
    if not interrupts:
        return [Pause("breakpoint", "continue", token={"kind": "breakpoint", "call_waits": bool(waiting)})]
    found = []
    unmatched = list(waiting)
    for interrupt in interrupts:
        value = interrupt.get("value")
        token = {"interrupt": interrupt["id"], "call_waits": bool(waiting)}
        if actions := _actions(value):
            found += _reviews(actions, token, unmatched)
            continue
        call = waiting[0] if len(waiting) == len(interrupts) == 1 else None
        token["kind"] = (interrupt.get("response_schema") or {}).get("type")
        name, call_id = (call.name, call.id) if call else ("interrupt", None)
        found.append(Pause(interrupt["id"], name, arguments_text(value), _question(value), call_id, token))
    return found


def takes_text(answer: Answer, setting: str | None) -> bool:
    """Whether the resume value holds the answer's text. To a graph that expects a bool, "no" is true."""
    token = answer.pause.token
    if token["kind"] == "review":
        return not answer.approve
    if answer.approve is not None or not answer.text or token["kind"] in ("boolean", "breakpoint"):
        return False
    if token["kind"] == "string":
        return True
    if setting:
        return setting == "resume"
    return not token["call_waits"] or not isinstance(_value(answer), str)


def resume_values(answers: Sequence[Answer], setting: str | None) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for answer in answers:
        token = answer.pause.token
        if token["kind"] == "review":
            values.setdefault(token["interrupt"], {"decisions": []})["decisions"].append(_decision(answer))
        elif token["kind"] != "breakpoint":
            values[token["interrupt"]] = (
                _value(answer) if takes_text(answer, setting) else bool(answer.approve)
            )
    return values


def call_waits(answers: Sequence[Answer]) -> bool:
    return any(answer.pause.token["call_waits"] for answer in answers)


def stays_at_breakpoint(answers: Sequence[Answer]) -> bool:
    """A breakpoint cannot be told "no": it is refused by not going on."""
    return answers[0].pause.token["kind"] == "breakpoint" and not answers[0].approve


def _value(answer: Answer) -> Any:
    """JSON text stands for an object or a list. A number is text unless the interrupt asks for one."""
    kind = answer.pause.token["kind"]
    wanted = (int, float) if kind in ("integer", "number") else () if kind == "string" else (dict, list)
    try:
        value = msgspec.json.decode(answer.text)
    except (msgspec.DecodeError, RecursionError):
        return answer.text
    return value if type(value) in wanted else answer.text


def _actions(value: Any) -> Any:
    """The calls that the approval middleware asks about, under Python's names or JavaScript's."""
    if isinstance(value, dict) and ("review_configs" in value or "reviewConfigs" in value):
        return value.get("action_requests") or value.get("actionRequests")
    return None


def _reviews(actions: list[dict[str, Any]], token: dict[str, Any], unmatched: list[ToolCall]) -> list[Pause]:
    """LangChain's `HumanInTheLoopMiddleware` asks about several calls at once, in order and without ids."""
    found = []
    for number, action in enumerate(actions):
        name, arguments = action["name"], arguments_text(action.get("args"))
        call = next((call for call in unmatched if (call.name, call.arguments) == (name, arguments)), None)
        if call:
            unmatched.remove(call)
        pause_id, call_id = f"{token['interrupt']}-{number}", call.id if call else None
        found.append(Pause(pause_id, name, arguments, _question(action), call_id, token | {"kind": "review"}))
    return found


def _decision(answer: Answer) -> dict[str, str]:
    if answer.approve:
        return {"type": "approve"}
    return {"type": "reject", "message": answer.text} if answer.text else {"type": "reject"}


def _question(value: Any) -> str:
    texts = [value.get(key) for key in QUESTION_KEYS] if isinstance(value, dict) else [value]
    return next((text for text in texts if isinstance(text, str)), "")
