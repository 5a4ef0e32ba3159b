"""What an agent sends. One set of shapes reads both versions of the protocol."""

import contextlib
import itertools
from datetime import datetime
from typing import Any

import msgspec

TASK_NOT_FOUND = -32001
TASK_NOT_CANCELABLE = -32002
TASK_HAS_ENDED = (-32004, -32602)
"""What protocols 1.0 and 0.3 answer to a message for such a task."""
OTHER_VERSION = (-32601, -32009)
INTERNAL_ERROR = -32603
_USER = ("ROLE_USER", "user")
_WAITING = ("input-required", "auth-required")
_ENDED = ("completed", "failed", "rejected", "canceled")


class _Shape(msgspec.Struct, rename="camel", gc=False):
    pass


class File(_Shape):
    """As protocol 0.3 has it."""

    uri: str | None = None
    name: str | None = None
    mime_type: str | None = None
    bytes: str | None = None

    @property
    def is_link(self) -> bool:
        return bool(self.uri and not self.uri.startswith("data:"))


class Part(_Shape):
    text: str | None = None
    data: Any = None
    url: str | None = None
    filename: str | None = None
    media_type: str | None = None
    raw: str | None = None
    file: File | None = None
    metadata: dict[str, Any] | None = None

    @property
    def any_file(self) -> File | None:
        if self.url or self.raw is not None:
            return File(self.url, self.filename, self.media_type, self.raw)
        return self.file


class Content(_Shape):
    """A message or an artifact."""

    message_id: str | None = None
    artifact_id: str | None = None
    name: str | None = None
    role: str | None = None
    parts: list[Part] | None = None
    metadata: dict[str, Any] | None = None

    @property
    def from_user(self) -> bool:
        return self.role in _USER


class Status(_Shape):
    state: str = ""
    message: Content | None = None
    timestamp: str | None = None

    @property
    def plain_state(self) -> str:
        """The state as protocol 0.3 spells it."""
        return self.state.removeprefix("TASK_STATE_").lower().replace("_", "-")

    @property
    def stamp(self) -> str:
        return f"{self.state} {self.timestamp} {self.message and self.message.message_id}"

    @property
    def time(self) -> float | None:
        return seconds_of(self.timestamp)


class Result(Content):
    """A task, a message or an update. Protocol 1.0 wraps it in one of the first four fields."""

    task: "Result | None" = None
    message: "Result | None" = None
    status_update: "Result | None" = None
    artifact_update: "Result | None" = None

    id: str | None = None
    task_id: str | None = None
    context_id: str | None = None
    status: Status | None = None
    artifact: Content | None = None
    append: bool | None = None
    last_chunk: bool | None = None
    artifacts: list[Content] | None = None
    history: list[Content] | None = None

    @property
    def state(self) -> str:
        return self.status.plain_state if self.status else ""

    @property
    def waits(self) -> bool:
        return self.state in _WAITING

    @property
    def has_stopped(self) -> bool:
        return self.state in (*_WAITING, *_ENDED)

    def unwrapped(self) -> "Result":
        return self.artifact_update or self.status_update or self.task or self.message or self


class RpcError(_Shape):
    code: int = 0
    message: str = ""

    def __str__(self) -> str:
        return f"JSON-RPC error {self.code}: {self.message}"


class RpcReply(_Shape):
    result: Result | None = None
    error: RpcError | None = None
    # A gateway's fields.
    type: Any = None
    detail: Any = None


class ListedMessage(_Shape):
    message_id: str | None = None
    role: str | None = None

    @property
    def from_user(self) -> bool:
        return self.role in _USER


class Listed(_Shape):
    """A task in a list. It may be another caller's, so nothing that was said in it is read."""

    id: str
    context_id: str | None = None
    history: list[ListedMessage] | None = None


class Page(_Shape):
    tasks: list[Listed] = []
    next_page_token: str | None = None


class PageReply(_Shape):
    result: Page | None = None


REPLY = msgspec.json.Decoder(RpcReply)
PAGE_REPLY = msgspec.json.Decoder(PageReply)


def last_said(history: list[Content] | None) -> list[Content]:
    """The agent's messages since the user's last."""
    return list(itertools.takewhile(lambda message: not message.from_user, reversed(history or ())))[::-1]


def seconds_of(timestamp: Any) -> float | None:
    """None for what is no time, or names no zone."""
    with contextlib.suppress(ValueError, TypeError):
        if (moment := datetime.fromisoformat(timestamp)).tzinfo:
            return moment.timestamp()
    return None
