"""A request's JSON body, and its fields by type."""

from typing import Any, TypeVar

import msgspec

from adapter.model.errors import ApiError
from adapter.wire.reading.large import LONG_BYTES, TooManyValues, decode_large

T = TypeVar("T")
# Decoded, the three bytes `{},` take seventy.
MOST_VALUES = 1_000_000
_CONTAINERS = (dict, list)
_TYPE_NAMES = {str: "a string", bool: "true or false", list: "an array", dict: "an object"}


def decode_object(body: bytes | bytearray, max_depth: int) -> dict[str, Any]:
    """A long file among the input items comes back as a `LongString`, which keeps `body` alive."""
    text = memoryview(body)[3 if body.startswith(b"\xef\xbb\xbf") else 0 :]
    try:
        small = len(text) <= LONG_BYTES
        value = msgspec.json.decode(text) if small else decode_large(text, MOST_VALUES, max_depth)
    except TooManyValues:
        message = f"The body can hold at most {MOST_VALUES} JSON values. Send bulk data as a file."
        raise ApiError(413, "request_too_large", message) from None
    except RecursionError:
        raise _too_deep(max_depth) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        message = f"The body must be JSON in UTF-8, with no NaN and no lone surrogate: {error}."
        raise ApiError(400, "invalid_json", message) from None
    if not isinstance(value, dict):
        raise ApiError(400, "invalid_json", "The body must be a JSON object.")
    level: list[Any] = [value]
    for _ in range(max_depth):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if type(outer) is dict else outer)
            if type(inner) in _CONTAINERS
        ]
        if not level:
            return value
    raise _too_deep(max_depth)


def _too_deep(max_depth: int) -> ApiError:
    return ApiError(400, "json_too_deep", f"The body nests deeper than {max_depth} levels. Flatten it.")


def typed(value: Any, kind: type[T], param: str, code: str = "invalid_type") -> T | None:
    """The value if it has that JSON type, or None if it is null or absent."""
    if value is None or type(value) is kind:
        return value
    raise ApiError(400, code, f"`{param}` must be {_TYPE_NAMES[kind]}.", param)


def required(value: Any, kind: type[T], param: str, code: str) -> T:
    if type(value) is kind:
        return value
    raise ApiError(400, code, f"`{param}` is required, and must be {_TYPE_NAMES[kind]}.", param)
