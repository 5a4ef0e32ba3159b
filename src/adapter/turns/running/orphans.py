"""Ends a turn that no process runs any longer, from what it had flushed."""

import time

from msgspec.structs import replace

from adapter.model.journal import interrupted
from adapter.store import saving
from adapter.store.database import Database
from adapter.store.queries import leases
from adapter.store.queries.lifecycle import Ended, Outcome
from adapter.store.records import Diagnosis
from adapter.turns.running.session_state import session_of, state_after


async def fail(db: Database, response_id: str, holder: str, unused_key: str | None = None) -> bool:
    """Stores the turn as failed. False unless it was running, and in the name of that process.

    `unused_key` is its idempotency key, if the turn surely never reached the engine.
    """
    if (flushed := await db.read(leases.as_flushed, response_id)) is None:
        return False
    thread, messages, run, entries = flushed
    state = state_after(run, thread.engine_state, "failed")
    detail = "the process that ran the turn is gone"
    outcome = Outcome(
        place=thread.head,
        holder=holder,
        thread=replace(thread, epoch=run.epoch, engine_state=state),
        messages=messages,
        entries=entries,
        flushed=len(entries),
        end=interrupted(time.time(), cut=True),
        diagnosis=Diagnosis(session_of(run, thread.engine_state), run.reseed, detail),
        backend=run.listed_backend or None,
        first_delta_seconds=run.first_delta_seconds,
        unused_key=unused_key,
        kept=() if unused_key else tuple(what for what in run.remains if what != state.session),
    )
    return await saving.finish(db, outcome) is not Ended.LEASE_LOST
