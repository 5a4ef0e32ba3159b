"""Long text, a piece at a time, since no other stream or thread runs during a call on a string.

A request's text is bounded, and is handled whole. An answer or a thread's history can be many times as long.
"""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec.json import encode

PIECE_SIZE = 64 * 1024
_MARK = secrets.token_hex(16)  # it never leaves the process, so no caller's text can hold it


class LongText:
    """A string that stays in the parts that a journal or the store has. `json_pieces` can encode it."""

    __slots__ = ("parts",)

    def __init__(self, parts: Sequence[str]) -> None:
        self.parts = parts

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def __str__(self) -> str:
        return joined(self.parts)

    def encoded(self) -> Iterator[bytes]:
        """Yields what stands between the string's quotes in JSON."""
        piece = ""
        for part in self.parts:
            for more in pieces_of(part):
                if len(piece := piece + more) >= PIECE_SIZE:
                    yield encode(piece)[1:-1]
                    piece = ""
        yield encode(piece)[1:-1]


def text_of(parts: Sequence[str]) -> Any:
    """The parts for a string field: joined, unless they are long."""
    return LongText(parts) if sum(map(len, parts)) > PIECE_SIZE else "".join(parts)


def with_long_texts(value: Any) -> Any:
    """A copy of a JSON value, in which all but the shortest strings are a `LongText`."""
    if type(value) is dict:
        return {name: with_long_texts(inner) for name, inner in value.items()}
    if type(value) is list or type(value) is tuple:
        return list(map(with_long_texts, value))
    return LongText([value]) if type(value) is str and len(value) > 1024 else value


def pieces_of(text: str) -> Iterable[str]:
    if len(text) <= PIECE_SIZE:
        return (text,)
    return (text[at : at + PIECE_SIZE] for at in range(0, len(text), PIECE_SIZE))


def joined(parts: Sequence[str]) -> str:
    """As `"".join`, but other threads run meanwhile. CPython grows the string in place, with no copy."""
    if sum(map(len, parts)) <= PIECE_SIZE:
        return "".join(parts)
    text = ""
    for part in parts:
        text += part
    return text


def json_around(value: Any) -> list[Any]:
    """The value's JSON as bytes, between which stand the objects that are no JSON, each inside a string."""
    others: list[Any] = []

    def mark(other: Any) -> str:
        others.append(other)
        return _MARK

    encoded = encode(value, enc_hook=mark)
    first, *rest = encoded.split(_MARK.encode()) if others else [encoded]
    return [first, *(each for pair in zip(others, rest, strict=True) for each in pair)]


def json_pieces(value: Any) -> Iterable[bytes]:
    """The value's JSON. It is one piece in a tuple, unless the value holds a `LongText`."""
    try:
        return (encode(value),)
    except TypeError:
        cut = json_around(value)
    return (piece for each in cut for piece in ((each,) if type(each) is bytes else each.encoded()))
