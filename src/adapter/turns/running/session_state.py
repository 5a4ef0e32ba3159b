"""What a thread remembers of its engine's session after a turn. In doubt, history is sent again, not lost."""

from adapter.model.events import FunctionCall, Pause
from adapter.model.journal import Status
from adapter.model.run_state import RunState
from adapter.store.records import EngineState


def session_of(run: RunState, before: EngineState) -> str | None:
    """The session in which the turn ran."""
    return run.session_id or (None if run.left_because else before.session_id)


def state_after(
    run: RunState,
    before: EngineState,
    status: Status,
    pauses: dict[str, Pause] | None = None,
    calls: dict[str, FunctionCall] | None = None,
) -> EngineState:
    """The thread's state if the turn ends with this status, and leaves these pauses and calls open.

    `before` is its state as the turn claimed it.
    """
    if not _session_counts(run, before, status):
        return before
    memo = run.memo.value if run.memo else None if run.left_because else before.memo
    session_id, seen_depth = session_of(run, before), run.depth
    calls_taken = bool(calls) and status == "incomplete"
    if session_id is None:
        seen_depth = 0
    elif run.session_per_turn and not run.session_id:  # the session stands where it did
        seen_depth = before.seen_depth
        if not calls:  # and still waits
            calls, calls_taken = before.calls, before.calls_taken
    return EngineState(
        session_id,
        seen_depth,
        memo,
        pauses or {},
        unasked=bool(pauses) and status == "incomplete",
        sealed=run.sealed if pauses or calls else [],
        calls=calls or {},
        calls_taken=calls_taken,
        engine=run.engine,
        backend=run.backend,
        by_plain_url=run.by_plain_url,
        left_behind=before.left_behind,
    )


def _session_counts(run: RunState, before: EngineState, status: Status) -> bool:
    """Whether the thread can go on from the session as this turn left it."""
    if status in ("completed", "incomplete"):
        return True
    if not run.reached or (run.sent_history and not run.heard):  # nothing shows that the engine took it
        return False
    if status == "cancelled":
        return True
    # A lost session's id is kept until a new one works, and a failed turn's own id is nothing to build on.
    return bool(session_of(run, before)) and not run.left_because and not run.session_per_turn
