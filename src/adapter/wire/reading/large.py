"""Decodes a large body a slice at a time, between which other streams run.

The decoder copies every string and holds the interpreter until it is done. So the text is cut at commas, and
each fragment is decoded inside the brackets that are open there. Files are left where they lie.
"""

import re
import secrets
from collections.abc import Iterator
from typing import Any

import msgspec

from adapter.wire.reading.long_string import LongString

LONG_BYTES = 64 * 1024
_FILE_FIELD = re.compile(rb'"(?:file_data|image_url|url)"\s{0,64}:\s{0,64}"\Z')
_FILE_FIELD_BYTES = 150
_HOLD_FILES = ("input", "messages")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_CLOSING = bytes.maketrans(b"[{", b"]}")


class TooManyValues(Exception):
    pass


def decode_large(body: memoryview, most_values: int, max_depth: int) -> Any:
    """As the decoder would, but a long file among the input items comes back as a `LongString`.

    Nesting that is found to pass `max_depth` raises `RecursionError`.
    """
    text, tree = _Text(body), _Tree()
    at = values = 0
    string_start: int | None = None  # of the string that is open at `at`
    open_brackets = b""
    # No slice can hold a long string, so only those that cross a slice's end need be measured.
    for piece in _slices(body):
        unescaped = piece.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in piece else piece
        parts = unescaped.split(b'"')
        first = int(string_start is not None)
        if string_start is not None and len(parts) > 1:
            text.set_aside(string_start, at + len(parts[0]))
        if len(parts) > 1:
            string_start = at + len(piece) - len(parts[-1]) if (len(parts) - first) % 2 == 0 else None
        outside = b"".join(parts[first::2])
        values += len(outside) - len(outside.translate(None, b",[{"))  # one comes before each value
        if values > most_values:
            raise TooManyValues
        before, comma, after = outside.rpartition(b",")
        open_brackets = _still_open(open_brackets, before, max_depth)
        if comma and open_brackets:
            tree.add(text.take(at + _last_comma(parts, first)), open_brackets, at + len(piece))
        open_brackets = _still_open(open_brackets, after, max_depth)
        at += len(piece)
    tree.add(text.take(at), b"", at)
    return text.fill(tree.root)


def _slices(text: memoryview) -> Iterator[bytes]:
    """None ends with the backslash that begins an escape."""
    at = 0
    while at < len(text):
        piece = bytes(text[at : at + LONG_BYTES])
        if (len(piece) - len(piece.rstrip(b"\\"))) % 2 and len(piece) > 1:
            piece = piece[:-1]
        at += len(piece)
        yield piece


def _last_comma(parts: list[bytes], first: int) -> int:
    """Its place in the slice. Every other part, from the `first`, is outside the strings."""
    index = next(index for index in reversed(range(first, len(parts), 2)) if b"," in parts[index])
    return sum(map(len, parts[:index])) + index + parts[index].rindex(b",")


def _still_open(open_brackets: bytes, more: bytes, max_depth: int) -> bytes:
    brackets = open_brackets + more.translate(None, _NOT_BRACKETS)
    for _ in range(max_depth + 1):
        fewer = brackets.replace(b"[]", b"").replace(b"{}", b"")
        if len(fewer) == len(brackets):
            if b"]" in fewer or b"}" in fewer:
                raise msgspec.DecodeError("JSON is malformed: a bracket closes what is not open")
            if len(fewer) <= max_depth:
                return fewer
            break
        brackets = fewer
    raise RecursionError


class _Text:
    """The body's text, with a short mark in place of each long string."""

    def __init__(self, body: memoryview) -> None:
        self._body = body
        self._taken = 0
        self._waiting: list[bytes | memoryview] = []
        self._strings: dict[str, LongString] = {}
        self._files: set[str] = set()

    def set_aside(self, start: int, end: int) -> None:
        if end - start >= LONG_BYTES:
            mark = _new_mark()
            self._strings[mark] = LongString(self._body[start:end])
            if _FILE_FIELD.search(self._body[max(start - _FILE_FIELD_BYTES, 0) : start]):
                self._files.add(mark)
            self._waiting += (self._body[self._taken : start], mark.encode())
            self._taken = end

    def take(self, end: int) -> bytes:
        fragment = b"".join([*self._waiting, self._body[self._taken : end]])
        self._waiting, self._taken = [], end
        return fragment

    def fill(self, root: Any) -> Any:
        """Replaces the marks: a file's among the items by its `LongString`, any other by its string."""
        strings = self._strings
        pending: list[tuple[Any, bool]] = [(root, False)] if type(root) in (dict, list) else []
        while pending and strings:
            outer, among_items = pending.pop()
            if type(outer) is dict and any(name in strings for name in outer):
                members = [(strings.pop(k).whole() if k in strings else k, v) for k, v in outer.items()]
                outer.clear()
                outer.update(members)
            for key, value in outer.items() if type(outer) is dict else enumerate(outer):
                if type(value) in (dict, list):
                    pending.append((value, among_items or (outer is root and key in _HOLD_FILES)))
                elif string := strings.pop(value, None):
                    outer[key] = string if among_items and value in self._files else string.whole()
        for string in strings.values():  # a repeated name has dropped it, but it must be valid all the same
            string.whole()
        return root


class _Tree:
    """Joins the values of fragments. Each but the first begins with the comma at which it was cut."""

    def __init__(self) -> None:
        self.root: Any = None
        self._open: list[Any] = []
        self._before, self._after = _new_mark(), _new_mark()  # they stand for the other fragments

    def add(self, fragment: bytes, left_open: bytes, read_bytes: int) -> None:
        try:
            value = msgspec.json.decode(b"".join((self._opening(), fragment, self._closing(left_open))))
        except msgspec.DecodeError as error:  # its position is in the fragment
            cause = str(error).partition(" (byte ")[0]
            raise msgspec.DecodeError(f"{cause} (before byte {read_bytes})") from None
        now_open = self._path_to_end(value) if left_open else []
        if not self._open:
            self.root = value
        for depth, known in enumerate(self._open):
            if depth < len(now_open) and now_open[depth] is value:
                now_open[depth] = known
            if type(known) is dict:
                inner = value.pop(self._before)
                known.update(value)
            else:
                inner = value.pop(0)
                known += value
            value = inner
        self._open = now_open

    def _opening(self) -> bytes:
        member = b'{"%s":' % self._before.encode()
        brackets = b"".join(member if type(known) is dict else b"[" for known in self._open)
        return brackets + b"0" if brackets else b""

    def _closing(self, left_open: bytes) -> bytes:
        if not left_open:
            return b""
        last = b',"%s":0' if left_open.endswith(b"{") else b',"%s"'
        return last % self._after.encode() + left_open[::-1].translate(_CLOSING)

    def _path_to_end(self, outer: Any) -> list[Any]:
        """The containers around the closing mark, which it removes. A repeated name can put it anywhere."""
        if type(outer) is dict and self._after in outer:
            del outer[self._after]
            return [outer]
        if type(outer) is list and outer and outer[-1] == self._after:
            del outer[-1]
            return [outer]
        for inner in reversed(outer.values()) if type(outer) is dict else outer[-1:]:
            if type(inner) in (dict, list) and (path := self._path_to_end(inner)):
                return [outer, *path]
        return []


def _new_mark() -> str:
    return secrets.token_hex(16)  # unguessable, so no caller's text can hold it
