"""A request's JSON body, and its fields by type."""

from typing import Any, TypeVar

import msgspec

from adapter.model.errors import ApiError

T = TypeVar("T")
_CONTAINERS = (dict, list)
_TYPE_NAMES = {str: "a string", bool: "true or false", list: "an array", dict: "an object"}


def decode_object(body: bytes | bytearray, max_depth: int) -> dict[str, Any]:
    too_deep = ApiError(400, "json_too_deep", f"The body nests deeper than {max_depth} levels. Flatten it.")
    try:
        value = msgspec.json.decode(memoryview(body)[3:] if body.startswith(b"\xef\xbb\xbf") else body)
    except RecursionError:
        raise too_deep from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ApiError(400, "invalid_json", f"The body must be JSON in UTF-8: {error}.") from None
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
    raise too_deep


def typed(value: Any, kind: type[T], param: str, code: str = "invalid_type") -> T | None:
    """The value if it has that JSON type, or None if it is null or absent."""
    if value is None or type(value) is kind:
        return value
    raise ApiError(400, code, f"`{param}` must be {_TYPE_NAMES[kind]}.", param)


def required(value: Any, kind: type[T], param: str, code: str) -> T:
    if type(value) is kind:
        return value
    raise ApiError(400, code, f"`{param}` is required, and must be {_TYPE_NAMES[kind]}.", param)
