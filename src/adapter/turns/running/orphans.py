"""Ends a turn that no process runs any longer, from what it had flushed."""

import asyncio
import time
from collections.abc import Mapping

from msgspec.structs import replace

from adapter.engines.agent import Agent
from adapter.model.events import Usage
from adapter.model.journal import interrupted, total_usage
from adapter.model.memory import Reservation
from adapter.model.run_state import RunState
from adapter.model.spending import Spending
from adapter.store import saving
from adapter.store.database import Database
from adapter.store.queries import leases, takeovers
from adapter.store.queries.lifecycle import Ended, Outcome
from adapter.store.records import Diagnosis
from adapter.turns.planning.brief import draft_again, prepared_again
from adapter.turns.running import endings, estimates
from adapter.turns.running.held_steps import HeldSteps
from adapter.turns.running.run import Run
from adapter.turns.running.session_state import session_of, state_after
from adapter.turns.stage import Stages


def able_agent(state: RunState, agents: Mapping[str, Agent]) -> Agent | None:
    """The turn's agent, if the config still gives it the connector that can join the run."""
    agent = agents.get(state.agent)
    return agent if agent and agent.settings.engine == state.engine and agent.engine.can_rejoin else None


async def cancel(db: Database, agents: Mapping[str, Agent], response_id: str, holder: str) -> None:
    """Ends the turn from a process that serves none. If its run may be going on, that is stopped too."""
    state = await db.read(takeovers.state_if_joinable, response_id)
    agent = able_agent(state, agents) if state else None
    if not (agent and (taken := await db.read(takeovers.taken, response_id, holder))):
        await fail(db, response_id, holder)
        return
    draft = draft_again(taken, agent, Reservation())
    run = Run(
        db, draft, prepared_again(taken, draft, holder), Stages(), HeldSteps(db), lambda: None, taken.entries
    )
    run.stop(endings.CANCELLED)
    await run.run(lambda: asyncio.sleep(0))
    await run.see_engine_stop()


async def fail(
    db: Database, response_id: str, holder: str, *, never_began: bool = False, unused_key: str | None = None
) -> RunState | None:
    """Stores the turn as failed, and returns its state. None unless it was running in that process's name.

    One that surely `never_began` costs nothing, and its idempotency key, `unused_key`, is given back.
    """
    if (flushed := await db.read(leases.as_flushed, response_id)) is None:
        return None
    thread, messages, run, entries = flushed
    state = state_after(run, thread.engine_state, "failed")
    detail = "the process that ran the turn is gone"
    reported = total_usage(entries)
    estimated = Usage() if never_began else estimates.unreported_tokens(messages, entries)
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
        reported=reported,
        estimated=estimated,
        spent=Spending.of_turn(reported, estimated, None if never_began else run.price),
        first_delta_seconds=run.first_delta_seconds,
        unused_key=unused_key,
        kept=() if never_began else tuple(what for what in run.remains if what != state.session),
    )
    if await saving.finish(db, outcome) is Ended.LEASE_LOST:
        return None
    return replace(run, id=response_id, end=outcome.end, detail=detail, usage=reported, spent=outcome.spent)
