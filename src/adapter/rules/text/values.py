"""Changes the texts inside a JSON value."""

from collections.abc import Callable
from typing import Any

from adapter.model.events import as_text

Change = Callable[[str], str]
# Under any other keyword of a schema, a number is a bound and no data.
_KEYWORDS_WITH_DATA = frozenset({"const", "default", "enum", "example", "examples"})


def with_values(value: Any, change: Change, *, keeps_types: bool = False) -> Any:
    """The value with its strings and numbers changed. A number that changes becomes a string, or else 0."""
    if isinstance(value, dict):
        return {name: with_values(inner, change, keeps_types=keeps_types) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [with_values(inner, change, keeps_types=keeps_types) for inner in value]
    if value is None or isinstance(value, bool) or (new := change(text := as_text(value))) == text:
        return value
    return 0 if keeps_types and not isinstance(value, str) else new


def changed_schema(schema: Any, change: Change, *, is_data: bool = False) -> Any:
    """The schema with each name, text and datum changed. Names change too, or `required` would miss them."""
    if isinstance(schema, dict):
        return {
            change(name): changed_schema(inner, change, is_data=is_data or name in _KEYWORDS_WITH_DATA)
            for name, inner in schema.items()
        }
    if isinstance(schema, list):
        return [changed_schema(inner, change, is_data=is_data) for inner in schema]
    return with_values(schema, change) if is_data or isinstance(schema, str) else schema
