"""The interrupts with which LangChain's libraries ask about actions, and the decisions that each takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from adapter.engines.toolkit.loose_json import Json, as_object, objects, string
from adapter.engines.toolkit.reply_schema import Filled, branches, choices, fill
from adapter.model.turn import Answer

BATCH, PER_CALL, INBOX, ELICITATION = KINDS = ("review", "call", "inbox", "elicitation")
REFUSED = "The user refused this action, so it was not taken."
_ALWAYS = ("approve", "reject")
_INBOX_RIGHTS = {"accept": "approve", "ignore": "reject", "respond": "respond", "edit": "edit"}


@dataclass(frozen=True, slots=True)
class Review:
    name: str
    arguments: Any
    question: str
    token: Json = field(default_factory=dict)
    call_id: str | None = None


def reviews_in(value: Any, schema: Any) -> list[Review]:
    """The calls that an interrupt wants reviewed. Empty for one of the graph's own making."""
    fields = as_object(value)
    if fields.get("type") == "tool_approval" and "name" in fields:
        kinds = (as_object(each.get("properties")).get("type") for each in branches(schema))
        allowed = [choice for each in kinds for choice in choices(each, schema)]
        return [_review(fields, PER_CALL, allowed or _ALWAYS, string(fields.get("tool_call_id")) or None)]
    if fields.get("type") == "mcp_elicitation":
        return [_elicited(string(fields.get("tool_name")), each) for each in objects(fields.get("requests"))]
    if (configs := _either(fields, "review_configs", "reviewConfigs")) is not None:
        allowed_for = {
            _either(each, "action_name", "actionName"): _either(each, "allowed_decisions", "allowedDecisions")
            for each in objects(configs)
        }
        actions = objects(_either(fields, "action_requests", "actionRequests"))
        return [_review(each, BATCH, allowed_for.get(each.get("name")) or _ALWAYS) for each in actions]
    requests = list(map(as_object, value)) if isinstance(value, list) else [fields]
    is_inbox = all("config" in each and _either(each, "action_request", "actionRequest") for each in requests)
    return list(map(_from_inbox, requests)) if is_inbox else []


def decision(answer: Answer) -> Filled | None:
    """The decision to send. None if the interrupt allows none that says what the person said."""
    token = answer.pause.token
    if token["kind"] == ELICITATION:
        return _elicitation_answer(answer)
    allowed, is_inbox = token.get("allowed", _ALWAYS), token["kind"] == INBOX
    if {"approve", "edit"}.isdisjoint(allowed) and "respond" in allowed and (answer.typed or answer.approve):
        return _response(answer.text or "yes", is_inbox)  # it is a question
    if answer.approve:
        return _approval(answer, allowed, is_inbox)
    words = answer.further_words
    if "reject" in allowed and not is_inbox:
        return Filled({"type": "reject", "message": words} if words else {"type": "reject"}, True)
    if "reject" in allowed and not (words and "respond" in allowed):
        return Filled({"type": "ignore", "args": None})
    if "respond" in allowed:  # a response stands for the action's result, so it must not read like one
        return _response(f"{REFUSED} They said: {words}" if words else REFUSED, is_inbox)
    return None


def resume_value(answers: Sequence[Answer], decisions: list[Any]) -> Any:
    """What answers one interrupt, given the decision on each of its reviews."""
    kind = answers[0].pause.token["kind"]
    if kind == ELICITATION:
        return {"responses": dict(zip((each.pause.token["key"] for each in answers), decisions, strict=True))}
    return {BATCH: {"decisions": decisions}, PER_CALL: decisions[0], INBOX: decisions}[kind]


def _review(action: Json, kind: str, allowed: Sequence[str], call_id: str | None = None) -> Review:
    name, question = string(action.get("name")) or "interrupt", string(action.get("description"))
    return Review(name, action.get("args"), question, {"kind": kind, "allowed": list(allowed)}, call_id)


def _from_inbox(request: Json) -> Review:
    """The Agent Inbox's `HumanInterrupt`."""
    action, config = as_object(_either(request, "action_request", "actionRequest")), request["config"]
    allowed = [
        right
        for name, right in _INBOX_RIGHTS.items()
        if _either(as_object(config), f"allow_{name}", f"allow{name.title()}")
    ]
    fields = {"name": action.get("action"), "args": action.get("args")}
    return _review(fields | {"description": request.get("description")}, INBOX, allowed)


def _elicited(tool: str, request: Json) -> Review:
    question = "\n\n".join(filter(None, (string(request.get(key)) for key in ("message", "url"))))
    token = {"kind": ELICITATION, "key": request.get("key"), "schema": request.get("requested_schema")}
    return Review(tool or "interrupt", request, question, token)


def _elicitation_answer(answer: Answer) -> Filled | None:
    schema = as_object(answer.pause.token["schema"])
    form = fill(schema, answer) if schema.get("properties") and answer.approve is not False else None
    if form and (answer.approve or form.holds_text):
        return Filled({"action": "accept", "content": form.value}, form.holds_text)
    if not answer.approve:
        return Filled({"action": "decline"})
    return None if schema.get("required") else Filled({"action": "accept", "content": {} if schema else None})


def _approval(answer: Answer, allowed: Sequence[str], is_inbox: bool) -> Filled | None:
    """Where only an edit lets the action run, it is one that changes nothing."""
    if "approve" in allowed:
        return Filled({"type": "accept", "args": None} if is_inbox else {"type": "approve"})
    if "edit" not in allowed:
        return None
    name, arguments = answer.pause.name, msgspec.json.decode(answer.pause.arguments)
    if is_inbox:
        return Filled({"type": "edit", "args": {"action": name, "args": arguments}})
    key = "editedAction" if answer.pause.token.get("javascript") else "edited_action"
    return Filled({"type": "edit", key: {"name": name, "args": arguments}})


def _response(text: str, is_inbox: bool) -> Filled:
    value = {"type": "response", "args": text} if is_inbox else {"type": "respond", "message": text}
    return Filled(value, True)


def _either(fields: Json, python_name: str, javascript_name: str) -> Any:
    return fields.get(python_name, fields.get(javascript_name))
