"""Keeps a body's inline files from the decoder, which would copy them all in one call."""

import hashlib
import re
import secrets
from typing import Any

import msgspec

from adapter.model.pieces import PIECE_SIZE

# A shorter string counts as text, whatever it is.
SHORTEST_FILE = 256
# `result` is the image of an `image_generation_call` that a client sends back.
_FILE_FIELD = re.compile(rb'"(?:file_data|image_url|url|result)"\s{0,64}:\s{0,64}"')
_FILE_FIELD_BYTES = 150
_HOLD_FILES = ("input", "messages")


class InlineFile:
    """A long JSON string that is still a view of its body, with its quotes."""

    __slots__ = ("raw",)

    def __init__(self, raw: memoryview) -> None:
        self.raw = raw

    def text(self) -> str:
        return msgspec.json.decode(self.raw, type=str)

    def digest(self) -> str:
        return hashlib.sha256(self.raw[1:-1]).hexdigest()


def set_aside(body: bytes | bytearray, most_text: int) -> tuple[list[Any], dict[str, InlineFile]]:
    """The parts of the body, with a mark for each string that may be a file, and those by their marks.

    It looks no further once the rest is longer than `most_text`.
    """
    view, parts, files = memoryview(body), list[Any](), dict[str, InlineFile]()
    stem, at, taken, aside = secrets.token_hex(8), 0, 0, 0  # unguessable, so no caller's text can hold it
    while at < len(body) and at - aside <= most_text:
        field = _FILE_FIELD.search(body, at, at + PIECE_SIZE + _FILE_FIELD_BYTES)
        at = field.end() if field else at + PIECE_SIZE
        # Base64 has no quote, so one that is escaped is of some other text.
        if field and (end := body.find(b'"', at)) - at >= SHORTEST_FILE and body[end - 1 : end] != b"\\":
            mark = f"{stem}{len(files)}"
            files[mark] = InlineFile(view[at - 1 : end + 1])
            parts += (view[taken:at], mark.encode())
            aside, taken, at = aside + end - at, end, end + 1
    return [*parts, view[taken:]], files


def put_back(body: dict[str, Any], files: dict[str, InlineFile], room: int) -> int:
    """Replaces the marks. Returns what is left of `room`, from which those outside the input items take.

    Among the items a long file stays an `InlineFile`. It stops once no room is left.
    """
    pending: list[tuple[Any, bool]] = [(body, False)]
    while pending and files:
        outer, among_items = pending.pop()
        for key, value in outer.items() if type(outer) is dict else enumerate(outer):
            if type(value) in (dict, list):
                pending.append((value, among_items or (outer is body and key in _HOLD_FILES)))
            elif file := files.pop(value, None):
                if (room := room - (0 if among_items else len(file.raw))) < 0:
                    return room
                outer[key] = file if among_items and len(file.raw) - 2 >= PIECE_SIZE else file.text()
    for file in files.values():  # a repeated name has dropped it, but it must be valid all the same
        if (room := room - len(file.raw)) >= 0:
            file.text()
    return room
