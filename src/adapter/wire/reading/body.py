"""A request's JSON body, and its fields by type."""

from typing import Any, TypeVar

import msgspec

from adapter.config.limits import Limits
from adapter.model.errors import ApiError
from adapter.model.pieces import PIECE_SIZE
from adapter.wire.reading import inline_files

T = TypeVar("T")
# Decoded, the three bytes `{},` take seventy.
MOST_VALUES = 1_000_000
_CONTAINERS = (dict, list)
_TYPE_NAMES = {str: "a string", bool: "true or false", list: "an array", dict: "an object"}
_BEFORE_A_VALUE = b",:[{"


def decode_object(body: bytes | bytearray, limits: Limits) -> tuple[dict[str, Any], int]:
    """The body's object, and its size without its inline files. A long one stays an `InlineFile`."""
    most = limits.text_bytes
    parts, files = inline_files.set_aside(body, most) if len(body) > min(most, PIECE_SIZE) else ([body], {})
    if (room := most - sum(map(len, parts))) < 0:
        raise _too_much_text(most)
    text = (b"".join(parts) if files else body).removeprefix(b"\xef\xbb\xbf")
    if len(text) > MOST_VALUES and _count_values(text) > MOST_VALUES:
        message = f"The body can hold at most {MOST_VALUES} JSON values and names. Send bulk data as a file."
        raise ApiError(413, "request_too_large", message)
    try:
        value = msgspec.json.decode(text)
        if not isinstance(value, dict):
            raise ApiError(400, "invalid_json", "The body must be a JSON object.")
        if files and (room := inline_files.put_back(value, files, room)) < 0:
            raise _too_much_text(most)
    except RecursionError:
        raise _too_deep(limits.json_depth) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        message = f"The body must be JSON in UTF-8, with no NaN and no lone surrogate: {error}."
        raise ApiError(400, "invalid_json", message) from None
    if text.count(b"{") + text.count(b"[") > limits.json_depth:
        _check_depth(value, limits.json_depth)
    return value, most - room


def _count_values(text: bytes | bytearray) -> int:
    """Counts the punctuation outside strings, before the decoder can build more than fits in memory."""
    count = at = in_string = 0
    while at < len(text):
        piece = text[at : at + PIECE_SIZE].replace(b"\\\\", b"")
        at += PIECE_SIZE + piece.endswith(b"\\")  # past the character that it escapes
        parts = piece.replace(b'\\"', b"").split(b'"')
        outside = b"".join(parts[in_string::2])
        count += len(outside) - len(outside.translate(None, _BEFORE_A_VALUE))
        in_string = (in_string + len(parts) - 1) % 2
    return count


def _too_much_text(most: int) -> ApiError:
    message = (
        f"A request can have at most {most} bytes beside its inline files (`limits.text_bytes`). "
        "Send `previous_response_id` in place of a history, and a long document as a file."
    )
    return ApiError(413, "request_too_large", message)


def _check_depth(value: Any, max_depth: int) -> None:
    level: list[Any] = [value]
    for _ in range(max_depth):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if type(outer) is dict else outer)
            if type(inner) in _CONTAINERS
        ]
        if not level:
            return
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
