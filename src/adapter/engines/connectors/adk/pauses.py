"""Long-running calls as pauses, and answers as the function responses that resume them."""

from typing import Any

from adapter.engines.errors import EngineError
from adapter.model.events import Pause, arguments_text
from adapter.model.turn import Answer

CONFIRMATION = "adk_request_confirmation"
CREDENTIAL = "adk_request_credential"
INPUT = "adk_request_input"
# ADK's stock hint is written for programmers, not for the person who decides.
STOCK_HINT = "Please approve or reject the tool call"


def pause(call: dict[str, Any]) -> Pause:
    name, args = call["name"], call.get("args") or {}
    if name == CREDENTIAL:
        raise EngineError("the agent asks the user to sign in, which the Responses API cannot carry")
    if name == CONFIRMATION:
        tool = args["originalFunctionCall"]
        hint = args.get("toolConfirmation", {}).get("hint") or ""
        question = "" if hint.startswith(STOCK_HINT) else hint
        token = {"name": name, "yes_or_no": True}
        return Pause(call["id"], tool["name"], arguments_text(tool.get("args")), question, tool["id"], token)
    schema = args.get("response_schema") if name == INPUT else None
    token = {"name": name, "yes_or_no": isinstance(schema, dict) and schema.get("type") == "boolean"}
    question = args.get("message") or "" if name == INPUT else ""
    return Pause(call["id"], name, arguments_text(args), question, token=token)


def takes_text(answer: Answer) -> bool:
    return answer.approve is None and bool(answer.text) and not answer.pause.token["yes_or_no"]


def response_part(answer: Answer) -> dict[str, Any]:
    name = answer.pause.token["name"]
    value = answer.text if takes_text(answer) else bool(answer.approve)
    response = {"confirmed" if name == CONFIRMATION else "result": value}
    return {"functionResponse": {"id": answer.pause.id, "name": name, "response": response}}
