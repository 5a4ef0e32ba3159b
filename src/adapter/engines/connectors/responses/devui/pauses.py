"""DevUI's two ways to wait for a person, a tool's approval and a workflow's request, and their answers."""

import re
from typing import Any

from adapter.engines.errors import SessionLost
from adapter.engines.toolkit.loose_json import Json, as_object, json_in, string
from adapter.model.events import Pause, arguments_text
from adapter.model.turn import Answer

_QUESTION_KEYS = ("question", "prompt", "message", "description")
# The orchestrations' reviews: an empty list under this key accepts, and messages ask for another try.
_REVIEW_KEYS = {"AgentExecutorResponse": "messages", "MagenticPlanReviewRequest": "review"}
# Names of a field, or choices, that say yes or no.
_CONSENT = re.compile(r"(?i)(?:is_|user_)?(?:approve|accept|confirm|allow|proceed|grant|yes|ok)(?:e?d)?")
_DISSENT = re.compile(r"(?i)(?:is_|user_)?(?:reject|deny|denied|decline|refuse|cancel|no)(?:l?e?d)?")
_REFUSAL = "No, I do not approve."


def approval(sent: Json) -> Pause:
    call = as_object(sent.get("function_call"))
    reason = string(as_object(sent.get("policy_violation")).get("reason"))
    name, arguments = string(call.get("name")) or "tool", arguments_text(call.get("arguments"))
    return Pause(string(sent.get("request_id")), name, arguments, reason, call.get("id"), {"kind": "tool"})


def request(sent: Json) -> Pause:
    its_id, data = string(sent.get("request_id")), as_object(sent.get("request_data"))
    name = string(sent.get("request_type")).rpartition(":")[2] or "request"
    if name == "HandoffAgentUserRequest":
        return Pause(its_id, name, token={"kind": "user's turn"})
    if data.get("type") == "function_approval_request":
        call = as_object(data.get("function_call"))
        name, arguments = string(call.get("name")) or "tool", arguments_text(call.get("arguments"))
        return Pause(its_id, name, arguments, "", call.get("call_id"), {"kind": "tool", "request": data})
    schema = as_object(sent.get("response_schema"))
    key = _REVIEW_KEYS.get(name)
    token = {"kind": "review", "key": key} if key else {"kind": "value", "of": schema}
    # DevUI has a value that is no object as `raw`.
    question = next(filter(None, (string(data.get(key)) for key in (*_QUESTION_KEYS, "raw"))), "")
    return Pause(its_id, name, arguments_text(data), question, None, token)


def is_users_turn(pause: Pause) -> bool:
    return bool(pause.token["kind"] == "user's turn")


def takes_text(answer: Answer) -> bool:
    """Whether the response holds the answer's words."""
    match answer.pause.token:
        case {"kind": "tool"} | {"of": {"type": "boolean"}}:
            return False
        case {"kind": "review"}:
            return not answer.approve
        case {"of": {"properties": dict(fields)}}:
            return _typed_json(answer) is not None or _text_field(fields) is not None
    return answer.typed


def tool_decision(answer: Answer) -> Json:
    """A decision on a tool, as a part of a message to an agent."""
    its_id = answer.pause.id
    return {"type": "function_approval_response", "request_id": its_id, "approved": answer.approve is True}


def response(answer: Answer) -> Any:
    """The answer for a workflow, of the type that it asked for."""
    approved = answer.approve is True
    words = answer.text if answer.typed else "yes" if approved else "no"
    match answer.pause.token:
        case {"kind": "tool", "request": asked}:
            same = {key: asked.get(key) for key in ("id", "function_call", "additional_properties")}
            return {"type": "function_approval_response", "approved": approved, **same}
        case {"kind": "review", "key": key}:
            return {key: [] if approved else [message("user", answer.further_words or _REFUSAL)]}
        case {"kind": "user's turn"}:
            return [message("user", words)]
        case {"of": {"type": "boolean"}}:
            return approved
        case {"of": {"type": "string"}}:
            return words if approved or answer.typed else ""  # to some handlers any text is consent
    if (given := _typed_json(answer)) is not None:
        return given
    if (filled := _filled(answer.pause.token["of"], answer)) is None:
        raise SessionLost(f"the workflow's request {answer.pause.name} takes only JSON that fits its schema")
    return filled


def message(role: str, text: str) -> Json:
    """A message as the framework stores one."""
    return {"type": "message", "role": role, "contents": [{"type": "text", "text": text}]}


def _typed_json(answer: Answer) -> Any:
    """A message that is the very object or number that the workflow wants."""
    wanted = {"object": (dict,), "integer": (int,), "number": (int, float)}
    value = json_in(answer.text) if answer.approve is None else None
    return value if type(value) in wanted.get(string(answer.pause.token["of"].get("type")), ()) else None


def _filled(schema: Json, answer: Answer) -> Json | None:
    """An object with the decision and the words in the fields that are plainly theirs."""
    fields, filled = as_object(schema.get("properties")), dict[str, Any]()
    for name, field in fields.items():
        if (value := _decision(name, as_object(field), approved=answer.approve is True)) is not None:
            filled[name] = value
    if name := _text_field(fields) or "":
        filled[name] = answer.further_words if filled else answer.text
    has_decision_or_words = len(filled) > bool(name) or (answer.typed and bool(name))
    return filled if has_decision_or_words and filled.keys() >= set(schema.get("required") or ()) else None


def _decision(name: str, field: Json, *, approved: bool) -> bool | str | None:
    if field.get("type") == "boolean":
        return approved if _CONSENT.fullmatch(name) else not approved if _DISSENT.fullmatch(name) else None
    choices = (each for each in field.get("enum") or () if isinstance(each, str))
    return next(filter((_CONSENT if approved else _DISSENT).fullmatch, choices), None)


def _text_field(fields: Json) -> str | None:
    free = (name for name, field in fields.items() if as_object(field).get("type") == "string")
    return next((name for name in free if "enum" not in fields[name]), None)
