"""Finds the place in an engine's session from which a fork can take its state."""

from typing import NamedTuple

from adapter.engines.agent import Agent
from adapter.engines.backends import Backend
from adapter.model.run_state import RunState
from adapter.model.turn import ForkPoint, engine_user
from adapter.store.database import Database
from adapter.store.queries import fork_points
from adapter.store.queries.fork_points import Point
from adapter.store.queries.lifecycle import Claim
from adapter.store.records import EngineState
from adapter.store.sql import Transaction
from adapter.turns.running import history


class Source(NamedTuple):
    point: ForkPoint
    backend: Backend
    """The server that has the session."""


def to_remember(after: EngineState, run: RunState) -> EngineState | None:
    """What a response keeps of its session, for the forks that may start from it.

    That is the memo, since its row names the session already. A turn that the session missed keeps nothing.
    """
    return EngineState(memo=after.memo) if after.session_id and after.seen_depth == run.depth else None


async def source_of(db: Database, agent: Agent, claim: Claim) -> Source | None:
    """Where a thread that has no session can get one. None if it has to be reseeded."""
    if not (claim.parent_id and (found := await db.read(_nearest, agent, claim.parent_id))):
        return None
    point, backend = found
    unseen = await history.unseen(db, claim, point.depth)
    if len(unseen) > len(claim.messages.seeds) and unseen[0].role == "assistant":
        return None  # the point is in the middle of an answer, at a pause or at the caller's tools
    thread = point.thread
    fork = ForkPoint(
        session_id=point.session.id,
        response_id=f"resp_{point.response_id}",
        engine_user=engine_user(thread.key_name, thread.user, thread.anonymous_id),
        memo=point.memo,
        unseen=len(unseen),
    )
    return Source(fork, backend)


def _nearest(tx: Transaction, agent: Agent, parent_id: str) -> tuple[Point, Backend] | None:
    """The nearest point that the agent's connector made, on a server that the agent still has."""
    for point in fork_points.nearest_first(tx, parent_id):
        session = point.session
        backend = agent.backends.find(session.backend, by_plain_url=session.by_plain_url)
        if backend and session.engine == agent.settings.engine:
            return point, backend
    return None
