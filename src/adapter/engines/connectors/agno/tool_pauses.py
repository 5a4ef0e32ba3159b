"""A tool call that waits for a person, which Agno calls a requirement: how it is asked, and answered."""

from dataclasses import dataclass

from adapter.engines.connectors.agno import fields
from adapter.engines.toolkit.loose_json import Json, as_object, objects, string
from adapter.model.events import Pause, arguments_text, as_text
from adapter.model.turn import Answer

DECLINED = "The user declined to answer."
NO_RESULT = "The user agreed, and gave no result."
_QUESTION_TOOL = "get_user_input"


@dataclass(frozen=True, slots=True)
class Resolved:
    requirement: Json
    took_words: bool = True
    is_rewritten: bool = False
    """A call that waits for input was made a refused confirmation. A team, unlike an agent, would run it."""


def is_open(requirement: Json) -> bool:
    """An event also lists those of the run's earlier pauses."""
    call = as_object(requirement.get("tool_execution"))
    if call.get("requires_confirmation"):
        return requirement.get("confirmation") is None and call.get("confirmed") is None
    if call.get("external_execution_required"):
        return requirement.get("external_execution_result") is None and call.get("result") is None
    return bool(call.get("requires_user_input") and not call.get("answered"))


def pause(requirement: Json) -> Pause:
    call = requirement["tool_execution"]
    name, arguments = string(call.get("tool_name")), arguments_text(call.get("tool_args"))
    return Pause(requirement["id"], name, arguments, _question(call, name, arguments))


def resolve(requirement: Json, answer: Answer) -> Resolved | None:
    """Answers a call. None if the person agrees, but has not given the input that it needs."""
    call = requirement["tool_execution"]
    if call.get("requires_confirmation"):
        return Resolved(_changed(requirement, _decision(answer)), took_words=not answer.approve)
    if call.get("external_execution_required"):
        is_refused = answer.approve is False
        result = _refusal(answer) if is_refused else answer.further_words or NO_RESULT
        return Resolved(_changed(requirement, {"result": result, "tool_call_error": is_refused}))
    if call.get("user_feedback_schema"):
        return Resolved(_changed(requirement, {"user_feedback_schema": _selections(call, answer)}))
    schema = call.get("user_input_schema")
    if call.get("tool_name") == _QUESTION_TOOL:  # only the model reads these values
        names = [field["name"] for field in fields.open_fields(schema)]
        given = dict.fromkeys(names, _words(answer)) | fields.split(_words(answer), names)
        return Resolved(_changed(requirement, {"user_input_schema": fields.filled(schema, given)}))
    values = None if answer.approve is False else fields.values_for(schema, answer)
    if values is not None:
        given = {"user_input_schema": fields.filled(schema, values), "answered": True}
        return Resolved(_changed(requirement, given), took_words=bool(values))
    if answer.approve:
        return None
    as_confirmation = {"requires_confirmation": True, "requires_user_input": False, "answered": True}
    return Resolved(_changed(requirement, as_confirmation | _decision(answer)), is_rewritten=True)


def _changed(requirement: Json, changes: Json) -> Json:
    """Puts an answer in the requirement and in its call, where Agno reads what the requirement lacks."""
    own = {key: value for key, value in changes.items() if key.endswith("_schema")}
    if "confirmed" in changes:
        own["confirmation"] = changes["confirmed"]
    if "result" in changes:
        own["external_execution_result"] = changes["result"]
    answered = {"answered": True} if own.keys() & {"user_input_schema", "user_feedback_schema"} else {}
    return requirement | own | {"tool_execution": requirement["tool_execution"] | changes | answered}


def _decision(answer: Answer) -> Json:
    has_note = not answer.approve and answer.further_words
    return {"confirmed": answer.approve is True, "confirmation_note": _refusal(answer) if has_note else None}


def _refusal(answer: Answer) -> str:
    return f"The user refused: {answer.further_words}" if answer.further_words else "The user refused."


def _words(answer: Answer) -> str:
    if answer.typed:
        return answer.text
    return answer.text or "yes" if answer.approve else f"{DECLINED} {answer.text}".strip()


def _selections(call: Json, answer: Answer) -> list[Json]:
    """Answers each question. Words that name no option go to the model as they are."""
    questions, words = objects(call["user_feedback_schema"]), _words(answer)
    given = fields.split(words, [_label(question) for question in questions])
    answered = []
    for question in questions:
        said = given.get(_label(question), words)
        answered.append(
            question | {"selected_options": fields.chosen(said, _options(question)) or [as_text(said)]}
        )
    return answered


def _question(call: Json, name: str, arguments: str) -> str:
    if call.get("requires_confirmation"):
        return ""
    if call.get("external_execution_required"):
        return f"Please run `{name}` with {arguments}, and reply with its result."
    if questions := objects(call.get("user_feedback_schema")):
        return "\n".join(
            f"{each['question']} ({' / '.join(_options(each))})".removesuffix(" ()") for each in questions
        )
    wanted = fields.asking_for(call.get("user_input_schema"))
    lead = "Please give:" if name == _QUESTION_TOOL else f"`{name}` needs:"
    return f"{lead}\n{wanted}" if wanted else ""


def _label(question: Json) -> str:
    return string(question.get("header")) or string(question.get("question"))


def _options(question: Json) -> list[str]:
    return [string(option.get("label")) for option in objects(question.get("options"))]
