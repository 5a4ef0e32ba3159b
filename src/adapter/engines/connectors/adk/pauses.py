"""Long-running calls as pauses, and answers as the function responses that resume them."""

from typing import Any

from adapter.engines.errors import EngineError
from adapter.engines.toolkit.loose_json import Json, as_object, json_in, string
from adapter.engines.toolkit.reply_schema import (
    Filled,
    constrains,
    fill,
    names_consent,
    offered_words,
    takes_only_text,
)
from adapter.model.events import Pause, arguments_text, as_text
from adapter.model.turn import Answer

CONFIRMATION = "adk_request_confirmation"
CREDENTIAL = "adk_request_credential"
INPUT = "adk_request_input"
CHOICE = "get_user_choice"
NODES_CONFIRMATION = "wf_tool_confirmation:"
"""Opens the id of the request for input with which a workflow confirms a tool that is a node."""
# ADK's stock hint is written for programmers, not for the person who decides.
STOCK_HINT = "Please approve or reject the tool call"


def pause(call: Json) -> Pause:
    name, args = call["name"], as_object(call.get("args"))
    if name == CREDENTIAL:
        raise EngineError("the agent asks the user to sign in, which the Responses API cannot carry")
    if name == CONFIRMATION:
        asked = as_object(args.get("toolConfirmation"))
        return _confirming(call, args["originalFunctionCall"], asked.get("hint"), asked.get("payload"))
    if name == INPUT and call["id"].startswith(NODES_CONFIRMATION):
        asked = args["payload"]
        tool = {"name": asked["tool_name"], "args": asked.get("args")}
        return _confirming(call, tool, args.get("message"), asked.get("confirmation_payload"))
    token: Json = {"name": name}
    question = ""
    if name == INPUT:
        question, schema = string(args.get("message")), args.get("response_schema")
        by_model = "interruptId" not in args
        token["reader"] = "model" if by_model else "node"
        if constrains(schema) and not (by_model and takes_only_text(schema)):
            token["schema"] = schema
        elif not by_model and (
            words := offered_words(question, as_object(args.get("payload")).get("options"))
        ):
            token["words"] = words
    elif name == CHOICE and isinstance(options := args.get("options"), list):
        question = "\n".join(f"- {as_text(option)}" for option in options)
        token |= {"reader": "model", "schema": {"enum": options}}
    return Pause(call["id"], name, arguments_text(args), question, token=token)


def takes_text(answer: Answer) -> bool:
    filled = _response(answer)
    return bool(filled and filled.holds_text)


def can_answer(answer: Answer) -> bool:
    """A workflow checks a response against its schema, which may have no value for what the person said."""
    return _response(answer) is not None


def response_part(answer: Answer) -> Json:
    value = filled.value if (filled := _response(answer)) else bool(answer.approve)
    response = value if isinstance(value, dict) else {"result": value}
    return {
        "functionResponse": {"id": answer.pause.id, "name": answer.pause.token["name"], "response": response}
    }


def _confirming(call: Json, tool: Json, hint: Any, payload: Any) -> Pause:
    question = "" if string(hint).startswith(STOCK_HINT) else string(hint)
    token = {"name": call["name"], "confirms": True} | ({} if payload is None else {"payload": payload})
    return Pause(call["id"], tool["name"], arguments_text(tool.get("args")), question, tool.get("id"), token)


def _response(answer: Answer) -> Filled | None:
    token = answer.pause.token
    if token["name"] == CONFIRMATION or token.get("confirms"):
        return _confirmation(answer, token.get("payload"))
    reader = token.get("reader")
    if schema := token.get("schema") or (token.get("yes_or_no") and {"type": "boolean"}):
        filled = fill(schema, answer)
        if reader == "node" or schema.get("type") == "boolean" or (filled and filled.holds_text):
            return filled
    if answer.typed and answer.text and (answer.approve is None or reader == "model"):
        given = json_in(answer.text)
        return Filled(given if isinstance(given, dict) else answer.text, True)
    yes, no = token.get("words") or ("yes" if answer.typed and reader else True, False)
    return Filled(yes if answer.approve else no)


def _confirmation(answer: Answer, payload: Any) -> Filled:
    """A tool that asked with a payload reads one, and may not look at `confirmed` at all."""
    response: Json = {"confirmed": bool(answer.approve)}
    if payload is None:
        return Filled(response)
    if not answer.approve:
        return Filled(response | {"payload": _emptied(payload)})
    if isinstance(given := json_in(answer.text), dict):
        return Filled(response | {"payload": as_object(payload) | given}, True)
    consent = {
        name: True for name, value in as_object(payload).items() if value is False and names_consent(name)
    }
    return Filled(response | {"payload": payload | consent if consent else payload})


def _emptied(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _emptied(each) for name, each in value.items()}
    return type(value)()
