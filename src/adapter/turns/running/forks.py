"""Finds the place in an engine's session from which a fork can take its state."""

from typing import NamedTuple

from adapter.engines.agent import Agent
from adapter.engines.backends import Backend
from adapter.model.journal import Status
from adapter.model.run_state import RunState
from adapter.model.turn import ForkPoint
from adapter.store.database import Database
from adapter.store.queries.lifecycle import Claim
from adapter.store.records import EngineState


class Source(NamedTuple):
    point: ForkPoint
    backend: Backend
    """The server that has the session."""


def to_remember(after: EngineState, run: RunState, status: Status) -> EngineState | None:
    """What a response keeps of its session, for the forks that may start from it."""
    return None


async def source_of(db: Database, agent: Agent, claim: Claim) -> Source | None:
    """Where a thread that has no session can get one. None if it has to be reseeded."""
    return None
