"""What a thread remembers of its engine's session, for each way in which a turn can end."""

import pytest
from msgspec.structs import replace

from adapter.model.events import FunctionCall, Memo, Pause
from adapter.model.run_state import RunState
from adapter.store.records import EngineState
from adapter.turns.running.session_state import state_after

NEW = {"item 2": Pause("p2", "refund")}
NONE = EngineState()
BEFORE = EngineState("s1", 4, "memo", engine="adk")
MOVED_ON = replace(BEFORE, seen_depth=5)
FRESH = EngineState("s2", 5, engine="adk")
TAKEN = replace(BEFORE, calls={"call_1": FunctionCall("e1", "clock")}, calls_taken=True)
UNSENT = {"before": TAKEN, "reached": False}
UNHEARD = {"sent_history": True, "heard": False}

# How the turn ended, what passed between it and the engine, and the state that it leaves.
CASES = {
    "a first turn": ("completed", {"before": NONE, "session_id": "s2"}, FRESH),
    "a later turn": ("completed", {}, MOVED_ON),
    "a cut-off answer": ("incomplete", {}, MOVED_ON),
    "no sessions": ("completed", {"before": NONE, "memo": Memo(1)}, EngineState(memo=1, engine="adk")),
    "a new memo": ("completed", {"memo": Memo(None)}, replace(MOVED_ON, memo=None)),
    "a reseed forgets the memo": ("completed", {"left_because": "lost_session", "session_id": "s2"}, FRESH),
    "a failed reseed": ("failed", {"left_because": "lost_session", "session_id": "s2"}, BEFORE),
    "a cancelled reseed": (
        "cancelled",
        {"left_because": "lost_session", "session_id": "s2", "sent_history": True},
        FRESH,
    ),
    "a failure in the engine": ("failed", {}, MOVED_ON),
    "a failure before any session": ("failed", {"before": NONE}, NONE),
    "never reached": ("failed", {"reached": False}, BEFORE),
    "outputs sent": ("failed", {"before": TAKEN}, MOVED_ON),
    "outputs never sent, and a cancel": ("cancelled", UNSENT, TAKEN),
    "history sent, then a failure": ("failed", {"before": NONE, "session_id": "s2", **UNHEARD}, NONE),
    "history sent, then a cancel": ("cancelled", {"before": NONE, "session_id": "s2", **UNHEARD}, NONE),
    "an id for each turn": (
        "completed",
        {"session_per_turn": True, "session_id": "s2"},
        replace(FRESH, memo="memo"),
    ),
    "an id for each turn, none named": ("cancelled", {"session_per_turn": True}, BEFORE),
    "an id for each turn, failed": ("failed", {"session_per_turn": True, "session_id": "s2"}, BEFORE),
}


@pytest.mark.parametrize(("status", "passed", "state"), CASES.values(), ids=CASES)
def test_the_state_after_a_turn(status, passed, state):
    fields = {"before": BEFORE, "engine": "adk", "depth": 5, "reached": True, "heard": True} | passed
    before = fields.pop("before")
    assert state_after(RunState(**fields), before, status) == state


def test_a_turn_leaves_its_own_pauses():
    assert state_after(RunState(engine="adk", depth=5), BEFORE, "completed", NEW).pauses == NEW
