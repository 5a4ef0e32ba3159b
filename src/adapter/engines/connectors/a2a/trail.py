"""What is known of the messages that one turn has sent, and of the tasks that took them."""

import uuid
from dataclasses import dataclass

import msgspec

from adapter.engines.toolkit.loose_json import Json
from adapter.model.events import Bookmark
from adapter.model.ids import parse_uuid
from adapter.model.turn import Turn


@dataclass(frozen=True, slots=True)
class Sending:
    """One message, with all by which its task can be found. Any process works it out from the turn."""

    id: str
    paused: Json | None = None
    """The token of the pause that it answers."""
    context: str | None = None
    after: str | None = None
    """The context's newest task before it, if that is sure. Empty for a context that it begins."""
    follows_up: bool = False
    """It is the turn's second, with the words that the answer to a pause had no room for."""


class Place(msgspec.Struct, omit_defaults=True):
    """The task that took a message, and what only its stream could tell."""

    task: str
    context: str | None = None
    may_forget: bool = True
    """The stream has not ruled out a server with no memory."""
    lines: dict[str, int] = {}
    """How many parts came at once, as a line each, at the start of an artifact."""


class Trail:
    """It lasts from `run` through each `rejoin` to `cancel`. Another process starts from the bookmark."""

    def __init__(self, turn: Turn, *, is_whole: bool) -> None:
        self.session_id = turn.session_id
        """As the turn began."""
        self.places = msgspec.convert(turn.bookmark, dict[str, Place]) if turn.bookmark else {}
        """By the id of the message."""
        self.is_whole = is_whole
        """No other process can have sent a message that comes after those in `places`."""
        self.sent: dict[str, Sending] = {}
        """The messages that this process has sent."""
        self.life_expected_by: float | None = None
        """When a task whose stream broke must have shown that its agent has not crashed."""
        self._response_id = turn.response_id

    @classmethod
    def of(cls, turn: Turn) -> "Trail":
        if "trail" not in turn.notes:
            turn.notes["trail"] = cls(turn, is_whole=False)
        trail: Trail = turn.notes["trail"]
        return trail

    @property
    def began_at(self) -> float | None:
        """When the turn began, which its id tells."""
        its_id = parse_uuid(self._response_id, "resp_")
        return (uuid.UUID(its_id).int >> 80) / 1000 if its_id else None

    @property
    def known_ids(self) -> list[str]:
        """Those of the messages that are known to have been sent, in their order."""
        return list({**self.places, **self.sent})

    def message_id(self, paused: Json | None, *, follows_up: bool) -> str:
        """The session is part of it, so that a reseed's message is a new one."""
        name = (self._response_id, self.session_id, follows_up, paused and paused["task"])
        return str(uuid.uuid5(uuid.NAMESPACE_OID, msgspec.json.encode(name).decode()))

    def bookmark(self, *, is_urgent: bool) -> Bookmark:
        return Bookmark(msgspec.to_builtins(self.places), is_urgent)


def own_context(message_id: str) -> str:
    """The id of a new context, where the client may choose it."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, message_id))
