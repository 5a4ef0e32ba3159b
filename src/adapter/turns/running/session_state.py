"""What a thread remembers of its engine's session after a turn. In doubt, history is sent again, not lost."""

import msgspec

from adapter.model.events import FunctionCall, Memo, Pause
from adapter.model.journal import Status
from adapter.store.records import EngineState


class Contact(msgspec.Struct, frozen=True, kw_only=True):
    """What passed between a turn and its engine."""

    before: EngineState
    """The thread's state as the turn began, without its pauses."""
    engine: str
    depth: int
    """The turn's place in its thread."""
    backend: str = ""
    by_plain_url: bool = False
    answered: dict[str, Pause] = {}
    """The pauses that the turn took from its thread."""
    took_calls: bool = False
    """The turn took calls that could still be answered."""
    session_per_turn: bool = False
    sent_history: bool = False
    reached: bool = True
    heard: bool = True
    lost: bool = False
    """The old session was lost, or is another engine's or backend's, so the turn began another."""
    named: str | None = None
    memo: Memo | None = None

    @property
    def session_id(self) -> str | None:
        """The session in which the turn ran."""
        return self.named or (None if self.lost else self.before.session_id)


def state_after(
    contact: Contact, status: Status, pauses: dict[str, Pause], calls: dict[str, FunctionCall] | None = None
) -> EngineState:
    """The thread's state if the turn ends with this status, and leaves these pauses and calls open."""
    before = contact.before
    if status in ("cancelled", "failed") and not contact.reached:
        # The engine knows nothing of the turn, so after a failure what it took can still be answered.
        if status == "cancelled":
            return before
        calls_taken = before.calls_taken and not contact.took_calls
        return msgspec.structs.replace(before, pauses=contact.answered, calls_taken=calls_taken)
    if not _session_counts(contact, status):
        return before

    memo = None if contact.lost else before.memo
    if contact.memo:
        memo = contact.memo.value
    session_id, seen_depth, calls_taken = contact.session_id, contact.depth, False
    if session_id is None:
        seen_depth = 0
    elif contact.session_per_turn and not contact.named:  # the session stands where it did
        seen_depth = before.seen_depth
        if not calls:  # and still waits
            calls, calls_taken = before.calls, before.calls_taken
    return EngineState(
        session_id,
        seen_depth,
        memo,
        pauses,
        calls or {},
        calls_taken,
        engine=contact.engine,
        backend=contact.backend,
        by_plain_url=contact.by_plain_url,
        left_behind=before.left_behind,
    )


def _session_counts(contact: Contact, status: Status) -> bool:
    """Whether the thread can go on from the session as this turn left it."""
    if status in ("completed", "incomplete"):
        return True
    if contact.sent_history and not contact.heard:  # nothing shows that the engine took the history
        return False
    if status == "cancelled":
        return True
    # A lost session's id is kept until a new one works, and a failed turn's own id is nothing to build on.
    return bool(contact.session_id) and not contact.lost and not contact.session_per_turn
