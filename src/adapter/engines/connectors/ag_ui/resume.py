"""A person's answer in the shape that the interrupt asked for."""

from collections.abc import Sequence
from typing import Any

import msgspec

from adapter.engines.toolkit.loose_json import Json
from adapter.model.turn import Answer

APPROVAL = {"type": "object", "properties": {"approved": {"type": "boolean"}}}


def entry(answer: Answer) -> Json:
    value = payload(answer)
    if value is None:
        return {"interruptId": answer.pause.id, "status": "cancelled"}
    return {"interruptId": answer.pause.id, "status": "resolved", "payload": value}


def payload(answer: Answer) -> Any:
    """None is a refusal for which the interrupt has no shape."""
    schema = answer.pause.token["schema"] or (APPROVAL if answer.pause.call_id else {})
    if schema.get("type") == "boolean":
        return answer.approve is True
    if switch := _switch(schema):
        has_room = "reason" in schema["properties"] or schema.get("additionalProperties") is not False
        return {switch: answer.approve is True} | (
            {"reason": answer.text} if answer.text and has_room else {}
        )
    if not schema:
        return answer.text if answer.approve is None else answer.approve
    if answer.approve is False:
        return None
    return _filled(schema, answer.text or "yes")


def unsaid(prompt: str, answers: Sequence[Answer]) -> str:
    """The prompt without the words that a payload holds, and with the reasons that none has room for."""
    carried = {answer.text for answer in answers if _carries_text(answer)}
    if answers[0].approve is None and answers[0].text in carried:
        prompt = prompt.removesuffix(answers[0].text).rstrip()
    reasons = [answer.text for answer in answers if answer.approve is not None and answer.text not in carried]
    return "\n\n".join(dict.fromkeys(filter(None, [prompt, *reasons])))


def _carries_text(answer: Answer) -> bool:
    value = payload(answer)
    if value is None or isinstance(value, bool):
        return False
    return not _switch(answer.pause.token["schema"] or {}) or "reason" in value


def _switch(schema: Json) -> str | None:
    """The property that takes the yes or no, if that is all that the schema needs."""
    switches = _properties(schema, "boolean")
    if "approved" in switches:
        return "approved"
    return switches[0] if len(switches) == 1 and set(schema.get("required", ())) <= set(switches) else None


def _filled(schema: Json, text: str) -> Any:
    """A form is answered with its JSON text, or with plain words if it has just one field for them."""
    if schema.get("type") == "string":
        return text
    fields = _properties(schema, "string")
    try:
        value = msgspec.json.decode(text)
    except msgspec.DecodeError:
        value = text
    return {fields[0]: text} if len(fields) == 1 and not isinstance(value, dict) else value


def _properties(schema: Json, kind: str) -> list[str]:
    properties = schema.get("properties") or {}
    return [name for name, rule in properties.items() if isinstance(rule, dict) and rule.get("type") == kind]
