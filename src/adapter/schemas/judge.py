"""Judges a caller's schema, and an answer against it. That can cost anything, so only a checker does it."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jsonschema_rs
import msgspec

from adapter.schemas.habits import standardised
from adapter.schemas.protocol import Fault

SHOWN_CHARACTERS = 200
# The process has the limits. Past its own, the library would take a pattern for one that does not match.
_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=sys.maxsize, size_limit=sys.maxsize)
_DURATION = re.compile(r"-?P(?=.)(?:[0-9]+[YMWD])*(?:T(?:[0-9]+(?:\.[0-9]+)?[HMS])+)?")


def faults(schema: bytes, answer: bytes | None) -> Iterator[Fault]:
    """Yields what is wrong. A second fault says more than the first, which stands if a limit is met."""
    try:
        validator = _validator(msgspec.json.decode(schema))
    except jsonschema_rs.ValidationError as error:
        place = f"at `{_path(error.instance_path)}`, " if error.instance_path else ""
        yield Fault("schema", place + error.message[:SHOWN_CHARACTERS])
    except (jsonschema_rs.ReferencingError, ValueError, RecursionError) as error:
        yield Fault("schema", str(error)[:SHOWN_CHARACTERS])
    else:
        if answer is not None:
            yield from (Fault("answer", cause) for cause in _misfits(validator, answer))


def _misfits(validator: jsonschema_rs.Validator, answer: bytes) -> Iterator[str]:
    try:
        value = msgspec.json.decode(answer)
        fits = validator.is_valid(value)
    except msgspec.ValidationError:
        yield "it holds a number that is out of range"
    except msgspec.DecodeError:
        yield "it is not JSON"
    except (ValueError, RecursionError):
        yield "it nests too deeply to be checked"
    else:
        if not fits:
            yield "the place where it breaks the schema costs too much to find"
            yield from _place(validator, value)


def _place(validator: jsonschema_rs.Validator, value: Any) -> Iterator[str]:
    """Names the place and the keyword. The library's own message quotes the value."""
    try:
        validator.validate(value)
    except jsonschema_rs.ValidationError as error:
        keyword = "false" if error.kind.name == "falseSchema" else error.kind.name
        yield f"`{_path(error.instance_path)}` breaks `{keyword}`"
    except ValueError:  # the library copies that part, and only to a certain depth
        return


def _validator(schema: dict[str, Any]) -> jsonschema_rs.Validator:
    try:
        return _compiled(schema)
    except (jsonschema_rs.ValidationError, jsonschema_rs.ReferencingError):
        return _compiled(standardised(schema))


def _compiled(schema: dict[str, Any]) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(
        schema, offline=True, validate_formats=True, formats=_FORMATS, pattern_options=_PATTERNS
    )


def _path(steps: Sequence[str | int]) -> str:
    named = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return f"${''.join(named)}"[:SHOWN_CHARACTERS]


def _with_any_zone(name: str) -> Callable[[str], bool]:
    strict = jsonschema_rs.validator_for({"format": name}, validate_formats=True)
    return lambda text: strict.is_valid(text) or strict.is_valid(f"{text}Z")


# ISO 8601 allows more than RFC 3339, and Pydantic both writes and reads it.
_FORMATS: dict[str, Callable[[str], bool]] = {
    "date-time": _with_any_zone("date-time"),
    "time": _with_any_zone("time"),
    "duration": lambda text: _DURATION.fullmatch(text) is not None,
}
