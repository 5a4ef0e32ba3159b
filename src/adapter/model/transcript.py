"""The messages of a thread as callers see them, and how a resent copy is compared with them."""

import re
import zlib
from collections.abc import Iterable

import msgspec

from adapter.model.turn import Role

PREVIEW_CHARACTERS = 120
# Pydantic AI sends reasoning back as assistant text in these tags.
_THOUGHT = re.compile(r"<think>.*?(?:</think>|\Z)", re.DOTALL)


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
    if message.role == "user":
        return f"\x02{message.text.strip()}\x03"
    return "".join(_THOUGHT.sub("", message.text).split())


def digest(messages: Iterable[ThreadMessage], before: int = 0) -> int:
    """A checksum that can be continued turn by turn. It finds candidates; it proves nothing."""
    for message in messages:
        before = zlib.crc32(comparable(message).encode(), before)
    return before


def preview(messages: Iterable[ThreadMessage]) -> str | None:
    for message in messages:
        if message.role == "user":
            text = message.text or ", ".join(file.filename for file in message.files)
            return text[:PREVIEW_CHARACTERS].replace("\0", " ")
    return None
