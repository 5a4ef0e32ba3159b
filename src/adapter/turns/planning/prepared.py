"""A turn that is ready to run, whether it is new or is taken over."""

import msgspec

from adapter.model.request import Purpose
from adapter.model.turn import Turn
from adapter.store.queries.lifecycle import Claim
from adapter.store.records import EngineState


class Prepared(msgspec.Struct, frozen=True):
    claim: Claim
    turn: Turn
    """Still without its session, history and files."""
    found: EngineState
    """The thread's, with the pauses and calls that the claim takes from it."""
    purpose: Purpose
