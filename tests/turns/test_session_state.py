"""What a thread remembers of its engine's session, for each way in which a turn can end."""

import pytest
from msgspec.structs import replace

from adapter.model.events import FunctionCall, Memo, Pause
from adapter.store.records import EngineState
from adapter.turns.running.session_state import Contact, state_after

OLD, NEW = {"item 1": Pause("p1", "refund")}, {"item 2": Pause("p2", "refund")}
NONE = EngineState()
BEFORE = EngineState("s1", 4, "memo", engine="adk")
MOVED_ON = replace(BEFORE, seen_depth=5)
FRESH = EngineState("s2", 5, engine="adk")
TAKEN = replace(BEFORE, calls={"call_1": FunctionCall("e1", "clock")}, calls_taken=True)
UNSENT = {"before": TAKEN, "reached": False}
UNHEARD = {"sent_history": True, "heard": False}

# How the turn ended, what passed between it and the engine, and the state that it leaves.
CASES = {
    "a first turn": ("completed", {"before": NONE, "named": "s2"}, FRESH),
    "a later turn": ("completed", {}, MOVED_ON),
    "a cut-off answer": ("incomplete", {}, MOVED_ON),
    "no sessions": ("completed", {"before": NONE, "memo": Memo(1)}, EngineState(memo=1, engine="adk")),
    "a new memo": ("completed", {"memo": Memo(None)}, replace(MOVED_ON, memo=None)),
    "a reseed forgets the memo": ("completed", {"lost": True, "named": "s2"}, FRESH),
    "a failed reseed": ("failed", {"lost": True, "named": "s2"}, BEFORE),
    "a cancelled reseed": ("cancelled", {"lost": True, "named": "s2", "sent_history": True}, FRESH),
    "a failure in the engine": ("failed", {"answered": OLD}, MOVED_ON),
    "a failure before any session": ("failed", {"before": NONE}, NONE),
    "never reached": ("failed", {"reached": False, "answered": OLD}, replace(BEFORE, pauses=OLD)),
    "cancelled, never reached": ("cancelled", {"reached": False, "answered": OLD}, BEFORE),
    "outputs sent": ("failed", {"before": TAKEN, "took_calls": True}, MOVED_ON),
    "outputs never sent": ("failed", {**UNSENT, "took_calls": True}, replace(TAKEN, calls_taken=False)),
    "outputs never sent, and a cancel": ("cancelled", {**UNSENT, "took_calls": True}, TAKEN),
    "a turn after those, never sent": ("failed", UNSENT, TAKEN),
    "history sent, then a failure": ("failed", {"before": NONE, "named": "s2", **UNHEARD}, NONE),
    "history sent, then a cancel": ("cancelled", {"before": NONE, "named": "s2", **UNHEARD}, NONE),
    "an id for each turn": (
        "completed",
        {"session_per_turn": True, "named": "s2"},
        replace(FRESH, memo="memo"),
    ),
    "an id for each turn, none named": ("cancelled", {"session_per_turn": True}, BEFORE),
    "an id for each turn, failed": ("failed", {"session_per_turn": True, "named": "s2"}, BEFORE),
}


@pytest.mark.parametrize(("status", "passed", "state"), CASES.values(), ids=CASES)
def test_the_state_after_a_turn(status, passed, state):
    contact = Contact(**{"before": BEFORE, "engine": "adk", "depth": 5} | passed)
    assert state_after(contact, status, {}) == state


def test_new_pauses_take_the_place_of_answered_ones():
    contact = Contact(before=BEFORE, engine="adk", depth=5, answered=OLD)
    assert state_after(contact, "completed", NEW).pauses == NEW
