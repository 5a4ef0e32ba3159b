"""What a guard service is asked and what it answers, whichever way it spells them. Nothing here does I/O."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeVar
from urllib.parse import urlsplit

import msgspec

from adapter.config.rules import Side

Shape = TypeVar("Shape")


class Said(NamedTuple):
    role: Literal["user", "assistant", "system", "tool"]
    text: str


class Question(NamedTuple):
    """One call's texts, and whose they are."""

    texts: Sequence[Said]
    side: Side
    request_id: str
    key: str
    """The key's name, never its secret."""
    user: str | None
    agent: str


class Verdict(NamedTuple):
    blocked: bool = False
    text: str | None = None
    """The rewritten text, or None if it stands as it is."""


class Unclear(Exception):
    """The reply is no verdict. The message is for the log, so it never quotes the reply or any text."""


class Protocol(ABC):
    url: str
    """The whole URL to POST to."""
    judges_together: bool
    """Whether one block stands for all the texts of a call, so that it does not say which is at fault."""
    most_texts: int
    """In one call."""
    longest_text: int | None
    """In characters. A longer text is asked about in pieces. None if a text has to go whole."""

    @abstractmethod
    def body(self, question: Question) -> dict[str, Any]:
        """The JSON to send."""

    @abstractmethod
    def verdicts(self, question: Question, reply: bytes) -> list[Verdict]:
        """One for each text, in order. Raises `Unclear`."""


def endpoint(base: str, path: str) -> str:
    """`base` with `path` at the end of its own path, unless it is there already. A query is kept."""
    parts = urlsplit(base)
    return parts._replace(path=parts.path.rstrip("/").removesuffix(path) + path, fragment="").geturl()


def decoded(reply: bytes, shape: type[Shape]) -> Shape:
    """The decoder's own complaint is dropped, since it can quote the reply."""
    try:
        return msgspec.json.decode(reply, type=shape)
    except msgspec.ValidationError:
        raise Unclear("the reply lacks a field, or has one of the wrong type") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise Unclear("the reply is not JSON") from None
