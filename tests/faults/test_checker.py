"""The checker passes a sound record, and fails each kind of broken one for the right reason."""

from collections import Counter

import pytest

from tests.faults.checker import check
from tests.faults.record import Census, EngineRun, Record, Script, Stored, Turn, mark_ends_in, mark_of

FIRST = [("user", "u1t1"), ("assistant", "u1t1")]


def census():
    return Census(
        Counter(chore=4),
        Counter(),
        threads=3,
        descriptors=20,
        store_connections=3,
        peer_connections=0,
        blocks=100_000,
    )


def marks(name):
    return mark_ends_in(b"\x00go" + mark_of(name)[2:].encode() + b"on\xff")


def sound():
    """User 1 has two completed turns in a row and a failed one; user 2 has a deleted turn, then another."""
    record = Record(leftovers={"threads are busy": 0}, censuses=[(census(), census())])
    for name, follows, knew, status in (
        ("u1t1", None, [], "completed"),
        ("u1t2", "u1t1", FIRST, "completed"),
        ("u1t3", "u1t1", FIRST, "failed"),
        ("u2t1", None, [], "completed"),
        ("u2t2", "u2t1", [], "completed"),
    ):
        turn = record.turns[name] = Turn(name, Script(), follows, 10, f"resp_{name}", status=status)
        turn.deltas = turn.text = turn.answer if status == "completed" else turn.words[0]
        record.engine_runs.append(EngineRun(name, turn.user, "", "", knew[:], status == "completed"))
        record.stored[name] = Stored(status, turn.text, [*knew, ("user", name)])
    record.turns["u2t1"].delete_sent, record.turns["u2t1"].deleted_at = True, 5
    del record.stored["u2t1"]
    record.marks = {"the files": marks("u1t1"), "the engine": marks("u2t2")}
    return record


def change(target, **values):
    vars(target).update(values)


def fail_in_doubt(record, *, over_network):
    change(record, over_network=over_network)
    change(record.turns["u1t2"], status="failed", code="store_unavailable")


def refuse_in_the_calm(record):
    change(record, calm_until=11)
    change(record.turns["u1t3"], script=Script("error"), refused=True)


BREAKS = {
    "lost": (lambda r: r.stored.pop("u1t2"), {"kept"}),
    "stored as failed": (lambda r: change(r.stored["u1t2"], status="failed"), {"kept"}),
    "stored short": (lambda r: change(r.stored["u1t2"], text="u1t2w0 "), {"kept", "honest"}),
    "failed, yet stored": (lambda r: fail_in_doubt(r, over_network=False), {"kept"}),
    "false success": (lambda r: change(r.engine_runs[1], finished=False), {"honest"}),
    "repeated delta": (lambda r: change(r.turns["u1t3"], deltas="u1t3w0 u1t3w0 "), {"honest"}),
    "in progress": (lambda r: change(r.stored["u1t3"], status="in_progress"), {"kept", "ended"}),
    "busy": (lambda r: r.leftovers.update({"threads are busy": 1}), {"ended"}),
    "ran twice": (lambda r: r.engine_runs.append(r.engine_runs[0]), {"ran_once"}),
    "another's session": (lambda r: r.engine_runs[4].knew.extend(FIRST), {"private"}),
    "another's name": (lambda r: change(r.engine_runs[0], user="u2"), {"private"}),
    "another's history": (lambda r: r.stored["u2t2"].input_items.extend(FIRST), {"private"}),
    "another's stream": (lambda r: change(r.turns["u1t3"], deltas="u2t2w0 "), {"private", "honest"}),
    "readable by all": (lambda r: change(r.stored["u1t1"], others_can_read=True), {"private"}),
    "engine forgot": (lambda r: r.engine_runs[1].knew.pop(), {"remembered"}),
    "out of order": (lambda r: r.stored["u1t2"].input_items.reverse(), {"remembered"}),
    "not deleted": (lambda r: r.stored.update(u2t1=Stored("failed")), {"forgotten"}),
    "deleted, yet listed": (lambda r: r.stored["u2t2"].input_items.append(("user", "u2t1")), {"forgotten"}),
    "deleted, yet known": (lambda r: r.engine_runs[4].knew.append(("user", "u2t1")), {"forgotten"}),
    "deleted, yet in a file": (lambda r: r.marks["the files"].update(marks("u2t1")), {"erased"}),
    "nothing can be found": (lambda r: r.marks["the engine"].clear(), {"erased"}),
    "erased, yet in the engine": (lambda r: r.left_after_erase.append("u2"), {"erased"}),
    "failed in the calm": (lambda r: change(r, calm_until=11), {"unhurt"}),
    "refused in the calm": (refuse_in_the_calm, {"unhurt"}),
    "task left": (lambda r: r.censuses[0][1].tasks.update(["turn"]), {"no_leak"}),
    "chore died": (lambda r: r.censuses[0][1].tasks.subtract(["chore"]), {"no_leak"}),
    "object left": (lambda r: r.censuses[0][1].turn_objects.update(["Run"]), {"no_leak"}),
    "connection left": (lambda r: change(r.censuses[0][1], peer_connections=1), {"no_leak"}),
    "threads left": (lambda r: change(r.censuses[0][1], threads=30), {"no_leak"}),
    "connections to the store left": (lambda r: change(r.censuses[0][1], store_connections=17), {"no_leak"}),
    "descriptors left": (lambda r: change(r.censuses[0][1], descriptors=50), {"no_leak"}),
    "memory left": (lambda r: change(r.censuses[0][1], blocks=110_000), {"no_leak"}),
    "a 500": (lambda r: r.surprises.append("got 500"), {"no_surprise"}),
}


def test_a_sound_record_passes():
    assert check(sound()) == []


def test_only_a_network_can_leave_a_commit_in_doubt():
    fail_in_doubt(record := sound(), over_network=True)
    assert check(record) == []


def test_an_empty_record_fails():
    assert [promise for promise, _ in check(Record())] == ["no_surprise"]


@pytest.mark.parametrize("name", BREAKS)
def test_a_broken_record_fails(name):
    damage, promises = BREAKS[name]
    damage(record := sound())
    assert {promise for promise, _ in check(record)} == promises
