"""A large body's JSON text, before it is decoded.

The decoder copies every string and holds the interpreter until it is done. So files are left where they lie,
and all other work on the text is done in slices, between which other streams run.
"""

import hashlib
import re
import secrets
from collections.abc import Iterator
from typing import Any

import msgspec

LONG_BYTES = 64 * 1024
SLICE_BYTES = 256 * 1024
_LONGEST_ESCAPE = len(r"\u0000")
# Inside a string a quote has a backslash before it, so in valid JSON this can only end where a value begins.
_FILE_FIELD = re.compile(rb'"(?:file_data|image_url|url)"\s{0,64}:\s{0,64}"')
_HOLD_FILES = ("input", "messages")


class LongString:
    """A JSON string that is still a view of the body, without its quotes."""

    __slots__ = ("_raw",)

    def __init__(self, raw: memoryview) -> None:
        self._raw = raw

    def whole(self) -> str:
        return _unescaped(self._raw)

    def pieces(self) -> Iterator[str]:
        """For base64. Text beyond ASCII may be cut inside a character, which raises `ValueError`."""
        return map(_unescaped, _slices(self._raw))

    def digest(self) -> str:
        return hashlib.sha256(self._raw).hexdigest()


class Outline:
    """A body's `text`, with a short mark in place of each long string that may be a file."""

    def __init__(self, body: bytes | bytearray) -> None:
        self._strings: dict[str, LongString] = {}
        view, parts, kept, at = memoryview(body), [], 0, 0
        while field := _FILE_FIELD.search(body, at):
            at = field.end()
            end = body.find(b'"', at)
            if end - at >= LONG_BYTES and not body.startswith(b"\\", end - 1):
                mark = secrets.token_hex(16)  # unguessable, so no caller's text can hold it
                self._strings[mark] = LongString(view[at:end])
                parts += [view[kept:at], memoryview(mark.encode())]
                kept = at = end
        self.text = b"".join([*parts, view[kept:]]) if parts else body

    def fill(self, body: dict[str, Any]) -> None:
        """Replaces the marks in the decoded text: by a `LongString` among the items, else by the string."""
        pending: list[tuple[Any, bool]] = [(body, False)] if self._strings else []
        while pending:
            outer, among_items = pending.pop()
            for key, value in outer.items() if type(outer) is dict else enumerate(outer):
                if type(value) in (dict, list):
                    pending.append((value, among_items or (outer is body and key in _HOLD_FILES)))
                elif string := self._strings.get(value):
                    outer[key] = string if among_items else string.whole()


def has_more_values(text: bytes | bytearray, most: int) -> bool:
    """Counts the commas and opening brackets outside strings, since one comes before each value."""
    count, in_string = 0, False
    for piece in _slices(memoryview(text)):
        parts = piece.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')
        outside = b"".join(parts[in_string::2])
        in_string ^= len(parts) % 2 == 0
        count += len(outside) - len(outside.translate(None, b",[{"))
        if count > most:
            return True
    return False


def _slices(text: memoryview) -> Iterator[bytes]:
    """Cuts JSON text into slices, none of which begins inside an escape."""
    at = 0
    while at < len(text):
        piece = bytes(text[at : at + SLICE_BYTES])
        if at + len(piece) < len(text) and (escape := piece.rfind(b"\\", -_LONGEST_ESCAPE)) > 0:
            piece = piece[:escape].rstrip(b"\\") or piece
        at += len(piece)
        yield piece


def _unescaped(raw: bytes | memoryview) -> str:
    return msgspec.json.decode(b'"%s"' % raw, type=str)
