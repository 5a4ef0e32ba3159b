"""The messages of a thread as callers see them, and how a resent copy is compared with them."""

import zlib
from collections.abc import Iterable, Iterator

import msgspec

from adapter.model.turn import Role

PREVIEW_CHARACTERS = 120
# Pydantic AI sends reasoning back as assistant text in these tags.
_THINK, _THOUGHT = "<think>", "</think>"
# A long text is worked on in stretches, since no other thread runs during a call on a string.
_STRETCH = 1 << 16


class FileRef(msgspec.Struct, frozen=True, omit_defaults=True):
    """A message's file. One that a request names by id has only `id` until it is looked up."""

    id: str
    filename: str = ""
    media_type: str = ""
    size: int = 0
    inline: bool = False


class ThreadMessage(msgspec.Struct, frozen=True, omit_defaults=True):
    """A user's or an assistant's message."""

    role: Role
    text: str
    files: tuple[FileRef, ...] = ()
    id: str | None = None
    """In a request, the caller's id, if any. Once stored, ours."""
    alias: str | None = None
    """The id that the caller gave a seeded message, so that it is known when it is sent again."""


def comparable(message: ThreadMessage) -> str:
    """Text whose concatenation is the same however a client joined or split one response's messages."""
    return "".join(_comparable_stretches(message))


def _comparable_stretches(message: ThreadMessage) -> Iterator[str]:
    text = message.text
    if message.role == "user":
        start, stop = 0, len(text)
        while start < stop and text[start].isspace():
            start += len(stretch := text[start : start + _STRETCH]) - len(stretch.lstrip())
        while start < stop and text[stop - 1].isspace():
            stop -= len(stretch := text[max(start, stop - _STRETCH) : stop]) - len(stretch.rstrip())
        yield "\x02"
        yield from _stretches(text, start, stop)
        yield "\x03"
        return
    start = 0
    while start < len(text):
        stop = _find(text, _THINK, start)
        yield from ("".join(stretch.split()) for stretch in _stretches(text, start, stop))
        start = _find(text, _THOUGHT, stop) + len(_THOUGHT)


def _stretches(text: str, start: int, stop: int) -> Iterator[str]:
    return (text[at : min(at + _STRETCH, stop)] for at in range(start, stop, _STRETCH))


def _find(text: str, tag: str, start: int) -> int:
    """Where the tag begins, or else the text's end."""
    for at in range(start, len(text), _STRETCH):
        if (found := text.find(tag, at, at + _STRETCH + len(tag))) >= 0:
            return found
    return len(text)


def digest(messages: Iterable[ThreadMessage], before: int = 0) -> int:
    """A checksum that can be continued turn by turn. It finds candidates; it proves nothing."""
    for message in messages:
        for stretch in _comparable_stretches(message):
            before = zlib.crc32(stretch.encode(), before)
    return before


def preview(messages: Iterable[ThreadMessage]) -> str | None:
    for message in messages:
        if message.role == "user":
            text = message.text or ", ".join(file.filename for file in message.files)
            return text[:PREVIEW_CHARACTERS].replace("\0", " ")
    return None
