"""Reads JSON whose shape nothing guarantees. A value of another type counts as empty."""

from typing import Any

import msgspec

Json = dict[str, Any]


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def json_in(text: str) -> Any:
    """The text's JSON value, or None if it is no JSON."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None
