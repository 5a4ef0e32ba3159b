"""Checks a value against a schema that a caller sent. It fetches nothing, and gives up rather than stall."""

import re
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import msgspec
from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from adapter.expressions import patterns

CPU_SECONDS = 2
SHOWN_CHARACTERS = 200
_NESTING = frozenset(
    {"items", "prefixItems", "contains", "additionalProperties", "propertyNames", "anyOf", "oneOf", "allOf"}
    | {"not", "if", "then", "else", "unevaluatedItems", "unevaluatedProperties"}
)
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_BY_NAME = frozenset({"properties", "$defs", "definitions", "dependentSchemas"})
# A path of schemas and their names. One into data would reach what `vetted` has not seen.
_REFERENCE = re.compile(
    r"#(?:/(?:(?:\$defs|definitions|properties|anyOf|oneOf|allOf|prefixItems)/[^/]+|items|additionalProperties))*+"
)
_deadline: ContextVar[float] = ContextVar("deadline")
Errors = Iterator[ValidationError]


class UnusableSchema(Exception):
    """The message says why, in words for the caller."""


def misfit(schema: dict[str, Any], text: str) -> str | None:
    """Where the JSON text breaks the schema, if it does. Raises `UnusableSchema`."""
    error = _first_error(_Validator(vetted(schema), registry=Registry()), text)
    return _described(error) if error else None


def _first_error(validator: Any, text: str) -> ValidationError | None:
    _deadline.set(time.thread_time() + CPU_SECONDS)
    try:
        return next(validator.iter_errors(msgspec.json.decode(text)), None)
    except UnusableSchema:
        raise
    except Exception as error:  # the library has no one error for a schema that loops or points nowhere
        raise UnusableSchema(f"it cannot be applied ({type(error).__name__})") from None


def _described(error: ValidationError) -> str:
    """Names the place and the keyword. The library's own message quotes the value."""
    return f"`{error.json_path[:SHOWN_CHARACTERS]}` breaks `{error.validator}`"


def vetted(schema: Any) -> Any:
    """The schema as it is safe to apply. Raises `UnusableSchema`."""
    if type(schema) is list:
        return [vetted(inner) for inner in schema]
    if type(schema) is not dict:
        return schema
    if "patternProperties" in schema:  # the library would run them with a backtracking engine
        raise UnusableSchema("`patternProperties` is not supported")
    kinds = schema.get("type", [])
    if not all(kind in _TYPES for kind in (kinds if type(kinds) is list else [kinds])):
        raise UnusableSchema(f"`type` must be one of {', '.join(_TYPES)}")
    if not _REFERENCE.fullmatch(str(schema.get("$ref", "#"))) or "$dynamicRef" in schema:
        raise UnusableSchema("a `$ref` must point at a schema inside this one")
    safe: dict[str, Any] = {}
    for name, inner in schema.items():
        if name in _BY_NAME and type(inner) is dict:
            safe[name] = {key: vetted(each) for key, each in inner.items()}
        elif name not in ("$schema", "$id"):  # the first would bring in the library's own, unguarded keywords
            safe[name] = vetted(inner) if name in _NESTING else inner
    return safe


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Errors:
    try:
        compiled = patterns.compiled(pattern)
    except ValueError:  # it needs backtracking, as a look-ahead does, so it is not checked
        return
    if type(value) is str and not compiled.search(value.encode()):
        yield ValidationError("")


def _unique_items(validator: Any, wanted: bool, value: Any, schema: Any) -> Errors:
    """The library's own compares each pair."""
    if wanted and type(value) is list:
        distinct = {msgspec.json.encode(item, order="sorted") for item in value}
        if len(distinct) < len(value):
            yield ValidationError("")


def _timed(keyword: Callable[..., Any]) -> Callable[..., Any]:
    def within_the_deadline(*arguments: Any) -> Any:
        if time.thread_time() > _deadline.get():
            raise UnusableSchema(f"checking it takes more than {CPU_SECONDS} s")
        return keyword(*arguments)

    return within_the_deadline


_KEYWORDS = {**Draft202012Validator.VALIDATORS, "pattern": _pattern, "uniqueItems": _unique_items}
_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator, {name: _timed(keyword) for name, keyword in _KEYWORDS.items()}
)
