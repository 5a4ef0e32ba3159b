"""The checker passes a sound record, and fails each kind of broken one for the right reason."""

import pytest

from tests.faults.takeovers.agents.script import Script, read_ledger
from tests.faults.takeovers.checker import check
from tests.faults.takeovers.record import Answer, Call, Record, Turn

LOG = """ledger<c1t0 began>
ledger<c2t0 began> a server's own line
ledger<c1t0 tool>
ledger<c1t0 finished>
ledger<c2t0 finished>
"""


def sound():
    """A stream that moved in a deploy, an ask whose client a kill lost, and a turn that never got through."""
    moved = Turn(Script("c1t0", "tool", 2, 0), "langgraph", "c1", among_kills=False)
    moved.calls = [Call("create", True, "turn_moved", 3), Call("resume", True, "ok", 1)]
    moved.numbers, moved.deltas, moved.is_streamed_to_end = [0, 1, 2], "c1t0w0 \n\nc1t0w1 ", True
    moved.seen, *moved.stored = (Answer("completed", moved.deltas, ["result of c1t0"]) for _ in range(2))
    lost = Turn(Script("c2t0", "ask", 1, 0), "a2a", "c2", True, calls=[Call("create", False, "502")])
    lost.stored = [Answer("completed", "c2t0w0 \n\nDo you approve c2t0?", approvals=["mcpr_1"])]
    unsent = Turn(Script("c3t0", "plain", 1, 0), "a2a", "c3", True, calls=[Call("create", False, "502")])
    unsent.stored = [interrupted()]
    turns = {turn.script.name: turn for turn in (moved, lost, unsent)}
    return Record(turns, read_ledger(LOG), {"threads are busy": 0})


def interrupted():
    return Answer("failed", "")


def change(name, **fields):
    return lambda record: vars(record.turns[name]).update(fields)


def change_stored(name, **fields):
    return lambda record: vars(record.turns[name].stored[0]).update(fields)


def enter(name, *entries):
    return lambda record: record.ledger.update({name: list(entries)})


def test_a_sound_record_passes():
    assert check(sound()) == []


@pytest.mark.parametrize(
    ("promise", "harm"),
    [
        ("completed", change("c2t0", stored=[interrupted()])),
        ("completed", change("c2t0", stored=[])),
        ("completed", change_stored("c2t0", status="in_progress")),
        ("completed", change("c1t0", seen=interrupted())),
        ("completed", enter("c3t0", "began", "stopped")),
        ("completed", change("c3t0", stored=[Answer("completed", "c3t0w0 ")])),
        ("right_answer", change_stored("c1t0", text="c1t0w1 ")),
        ("right_answer", change_stored("c1t0", text="c1t0w0 c1t0w0 c1t0w1 ")),
        ("right_answer", change_stored("c1t0", tool_results=[])),
        ("right_answer", change_stored("c1t0", tool_results=[""])),
        ("right_answer", change_stored("c1t0", tool_results=["result of c1t0"] * 2)),
        ("right_answer", change_stored("c2t0", approvals=[])),
        ("right_answer", change("c1t0", seen=Answer("completed", "", ["result of c1t0"]))),
        ("ran_once", enter("c2t0", "began", "stopped", "began", "finished")),
        ("ran_once", enter("c1t0", "began", "tool", "tool", "finished")),
        ("ran_once", enter("c2t0yes", "began", "finished")),
        ("nothing_left", enter("c2t0", "began")),
        ("nothing_left", lambda record: record.leftovers.update({"threads are busy": 1})),
        ("whole_streams", change("c1t0", deltas="c1t0w0 c1t0w0 c1t0w1 ")),
        ("whole_streams", change("c1t0", deltas="c1t0w1 ", is_streamed_to_end=False)),
        ("whole_streams", change("c1t0", deltas="c1t0w0 ")),
        ("whole_streams", change("c1t0", numbers=[0, 2])),
        ("no_call_fails", change("c2t0", among_kills=False)),
        ("no_call_fails", change("c1t0", calls=[Call("create", False, "503 turn_moved", 3)])),
        ("no_call_fails", change("c1t0", calls=[Call("create", True, "turn_moved", 0.1)])),
        ("no_call_fails", change("c1t0", calls=[Call("resume", True, "ClientPayloadError", 3)])),
        ("no_surprise", lambda record: record.surprises.append("a request hung")),
        ("no_surprise", lambda record: (record.turns.clear(), record.ledger.clear())),
    ],
)
def test_each_harm_breaks_its_promise_and_no_other(promise, harm):
    record = sound()
    harm(record)
    assert {broken for broken, _ in check(record)} == {promise}
