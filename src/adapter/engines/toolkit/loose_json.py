"""Reads JSON whose shape nothing guarantees. A value of another type counts as empty."""

from typing import Any

Json = dict[str, Any]


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
