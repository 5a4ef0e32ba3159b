"""Reads a person's words as the values of a form."""

from typing import Any

import msgspec

from adapter.engines.toolkit.loose_json import Json, json_in, objects, string
from adapter.model.turn import Answer

_TYPES: dict[str, Any] = {"int": int, "float": float, "bool": bool, "list": list, "dict": dict}


def split(text: str, names: list[str]) -> Json:
    """What the text gives each name: as a JSON object, as `name: value` lines, or a line each."""
    if isinstance(given := json_in(text), dict) and given.keys() & set(names):
        return {name: given[name] for name in names if given.get(name) is not None}
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    by_label = {name.casefold(): name for name in names}
    labelled = [line.partition(":") for line in lines]
    if lines and all(colon and label.strip().casefold() in by_label for label, colon, _ in labelled):
        return {by_label[label.strip().casefold()]: value.strip() for label, _, value in labelled}
    if len(names) == 1 and lines:
        return {names[0]: text.strip()}
    return dict(zip(names, lines, strict=True)) if len(lines) == len(names) else {}


def open_fields(schema: Any) -> list[Json]:
    return [field for field in objects(schema) if field.get("value") is None]


def values_for(schema: Any, answer: Answer) -> Json | None:
    """The values of the open fields, each of its field's type. None if the reply does not fill the form."""
    fields = open_fields(schema)
    if is_one_boolean(fields) and answer.approve is not None:
        return {fields[0]["name"]: answer.approve}
    given = split(answer.text, [field["name"] for field in fields])
    if not (given or answer.approve):  # words that fill nothing are no consent
        return None
    values = {}
    for field in fields:
        if (name := field["name"]) not in given:
            if field.get("required", True):
                return None
        elif (value := _typed(given[name], field)) is None:
            return None
        else:
            values[name] = value
    return values


def is_one_boolean(fields: list[Json]) -> bool:
    return [field.get("field_type") for field in fields] == ["bool"]


def filled(schema: Any, values: Json) -> list[Json]:
    return [field | {"value": values.get(field["name"], field.get("value"))} for field in objects(schema)]


def asking_for(schema: Any) -> str:
    """A line for each open field."""
    lines = (f"{field['name']}: {string(field.get('description')) or '…'}" for field in open_fields(schema))
    return "\n".join(lines)


def chosen(words: Any, options: list[str]) -> list[str]:
    """The options that the words name, or none if they say anything else."""
    by_words = {option.casefold(): option for option in options}
    parts = (
        words if isinstance(words, list) else [words] if _plain(words) in by_words else str(words).split(",")
    )
    names = [_plain(part) for part in parts]
    return [by_words[name] for name in names] if all(name in by_words for name in names) else []


def _plain(words: Any) -> str:
    return str(words).strip().casefold()


def _typed(value: Any, field: Json) -> Any:
    kind, allowed = _TYPES.get(string(field.get("field_type"))), field.get("allowed_values")
    try:
        if kind in (list, dict) and isinstance(value, str):
            value = msgspec.json.decode(value)
        value = msgspec.convert(value, kind, strict=False) if kind else value
    except (msgspec.DecodeError, RecursionError):
        return None
    return None if allowed and value not in allowed else value
