"""Which session a turn has in Agno, and what its thread remembers of it."""

from dataclasses import dataclass, field

import msgspec

from adapter.engines.base import chosen_session_id
from adapter.engines.toolkit.loose_json import Json, as_object
from adapter.model.events import Memo
from adapter.model.turn import Turn


class Remembered(msgspec.Struct, frozen=True, omit_defaults=True):
    """The thread's memo."""

    run: str | None = None
    """The last run that ended well, or paused."""
    waiting: list[Json] | None = None
    paused_session: str | None = msgspec.field(default=None, name="paused session")
    """Where the run waits, if the thread has no session."""
    is_behind: bool = False
    """Agno leaves a paused, failed or cancelled run out of its history, and the thread needs this one."""
    state: Json = {}
    """The last `session_state`, if the thread has no session."""

    def memo(self) -> Memo:
        return Memo(msgspec.to_builtins(self))


@dataclass(frozen=True, slots=True)
class Handover:
    """What a new session takes over from the thread's old one."""

    state: Json = field(default_factory=dict)
    old_session: str = ""
    """To be deleted once the new one works."""


@dataclass(slots=True)
class Place:
    session_id: str
    is_threads: bool
    """False for a session that lasts only as long as its run."""
    is_new: bool


def place_of(turn: Turn, remembered: Remembered, *, keeps_sessions: bool) -> Place:
    known = turn.session_id or (remembered.paused_session if turn.answers else None)
    return Place(
        known or chosen_session_id(turn.response_id),
        is_threads=bool(turn.session_id) or (keeps_sessions and not known),
        is_new=not known,
    )


def own_state(state: object) -> Json:
    """The session's state, without the ids that Agno puts there for one run."""
    ids = ("current_session_id", "current_user_id", "current_run_id")
    return {key: value for key, value in as_object(state).items() if key not in ids}
