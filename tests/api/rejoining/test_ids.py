"""The engine's ids outlast the process that learnt them, at the cost of no write."""

import threading

import pytest

from adapter.engines import Done, RunNotFound, Session, Text
from adapter.turns.running.run import Run
from tests.api.rejoining.lasting import FOUND, HANGS
from tests.support.processes import wait_until


@pytest.mark.parametrize(
    ("rejoined", "status"), [([Text("One"), Done()], "completed"), ([RunNotFound("gone")], "failed")]
)
def test_the_process_that_takes_a_turn_over_logs_them(lasting, logs, rejoined, status):
    lasting.start([FOUND, Session("s"), Text("One"), HANGS], rejoined)
    response_id, _ = lasting.stream()
    lasting.turns[0].ids.note_run("run-1")

    lasting.adapter.restart()
    lasting.ended(response_id)
    lasting.adapter.stop()

    lines = [line for line in logs if line["event"] in ("turn_moved", "turn")]
    assert [(line.get("status"), line["engine_session_id"], line["engine_run_id"]) for line in lines] == [
        (None, "s", "run-1"),
        (status, "s", "run-1"),
    ]


def test_an_id_alone_is_not_flushed(lasting, monkeypatch):
    asked, unflushed = [], Run.unflushed
    monkeypatch.setattr(Run, "unflushed", lambda run: asked.append(due := unflushed(run)) or due)
    lasting.start([Text("One"), gate := threading.Event(), Done()])
    lasting.stream()
    wait_until(lambda: asked and asked[-1] is None)

    lasting.turns[0].ids.note_run("run-1")
    before = len(asked)
    wait_until(lambda: len(asked) > before)
    gate.set()

    assert asked[before] is None
