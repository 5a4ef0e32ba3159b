"""Large values as JSON, a piece at a time, since nothing else runs while the encoder does."""

import itertools
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from sys import getsizeof
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from adapter.model.turn import Message

PIECE_BYTES = 64 * 1024
# So much is encoded in well under a millisecond.
PIECE_VALUES = 512
_SMALL_VALUES = 4096


class LongText:
    """A string that stays in the parts that a journal or the store has. Only `json_pieces` can encode it."""

    __slots__ = ("parts",)

    def __init__(self, parts: Sequence[str]) -> None:
        self.parts = parts

    def __len__(self) -> int:
        return sum(map(len, self.parts))


def text_of(parts: Sequence[str]) -> Any:
    """The parts for a string field: joined, unless they are long."""
    return LongText(parts) if sum(map(len, parts)) > PIECE_BYTES else "".join(parts)


def joined(parts: Iterable[str]) -> str:
    """As `"".join`, but other threads run meanwhile. CPython grows the string in place, with no copy."""
    text = ""
    for part in parts:
        text += part
    return text


def utf8_size(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(len(text[at : at + PIECE_BYTES].encode()) for at in range(0, len(text), PIECE_BYTES))


def is_small(value: Any) -> bool:
    """Whether the value can be encoded in one go. Finding out takes a bounded time."""
    values, characters = [value], 0
    for value in values:
        kind = type(value)
        if kind is str:
            characters += len(value)
        elif kind is dict or kind is list or kind is tuple:
            if len(values) + len(value) > _SMALL_VALUES:
                return False
            values += value
            if kind is dict:
                values += value.values()
        elif kind is LongText:
            return False
        elif isinstance(value, Struct):
            values += filter(None, astuple(value))
    return characters <= PIECE_BYTES


def memory_of(value: Any) -> int:
    """About how many bytes the value takes."""
    size, values = 0, [value]
    while values:
        size += getsizeof(value := values.pop())
        if type(value) is dict:
            values += value
            values += value.values()
        elif type(value) is list or type(value) is tuple:
            values += value
        elif isinstance(value, Struct):
            values += astuple(value)
        elif type(value) is Message:
            values += (value.text, value.steps)
        elif type(value) is LongText:
            values += value.parts
    return size


def json_pieces(
    value: Any, enc_hook: Callable[[Any], Any] | None = None, *, sort: bool = False
) -> Iterator[bytes]:
    """The bytes that msgspec would give, cut between characters. Each piece takes little time to make."""
    encode = msgspec.json.Encoder(enc_hook=enc_hook, order="sorted" if sort else None).encode
    piece, count = bytearray(), 0
    # For each open container: its values, each with the bytes that go before it, and its closing bracket.
    stack: list[tuple[Iterator[tuple[bytes, Any]], bytes]] = [(iter([(b"", value)]), b"")]
    while stack:
        for before, value in stack[-1][0]:
            piece += before
            count += 1
            if count > PIECE_VALUES or len(piece) > PIECE_BYTES:
                yield bytes(piece)
                piece, count = bytearray(), 0
            if isinstance(value, Struct) and not is_small(value):
                value = _fields(value)
            if type(value) is LongText or (type(value) is str and len(value) > PIECE_BYTES):
                piece += b'"'
                for stretch in _stretches(value.parts if isinstance(value, LongText) else [value]):
                    yield bytes(piece)
                    piece = bytearray(encode(stretch)[1:-1])
                piece += b'"'
            elif value and type(value) in (list, tuple):
                stack.append((zip(_separators(b"["), value, strict=False), b"]"))
                break
            elif value and type(value) is dict:
                stack.append((_members(value, sort), b"}"))
                break
            else:
                piece += encode(value)
        else:
            piece += stack.pop()[1]
    yield bytes(piece)


def _separators(opening: bytes) -> Iterator[bytes]:
    return itertools.chain([opening], itertools.repeat(b","))


def _members(table: dict[Any, Any], sort: bool) -> Iterator[tuple[bytes, Any]]:
    for before, name in zip(_separators(b"{"), sorted(table) if sort else table, strict=False):
        yield before, name if type(name) is str else next(iter(msgspec.to_builtins({name: 0}, str_keys=True)))
        yield b":", table[name]


def _fields(struct: Struct) -> dict[str, Any]:
    """A struct's own fields as it would be encoded, with their values left as they are."""
    held = {name: value for name, value in msgspec.structs.asdict(struct).items() if not is_small(value)}
    marks = {name: secrets.token_hex(16) for name in held}
    fields = msgspec.to_builtins(msgspec.structs.replace(struct, **marks))
    by_mark = {mark: held[name] for name, mark in marks.items()}
    return {
        name: by_mark.get(value, value) if type(value) is str else value for name, value in fields.items()
    }


def _stretches(parts: Iterable[str]) -> Iterator[str]:
    """The same text, with short parts joined and long ones cut."""
    short: list[str] = []
    size = 0
    for part in parts:
        for at in range(0, len(part), PIECE_BYTES):
            short.append(part[at : at + PIECE_BYTES])
            size += len(short[-1])
            if size >= PIECE_BYTES or len(short) >= PIECE_VALUES:
                yield "".join(short)
                short, size = [], 0
    yield "".join(short)
