"""A real LangGraph run passes from one replica to another."""

import os
import signal

import pytest

from tests.recovery import errands
from tests.recovery.errands import WHOLE, Errand, words
from tests.support import strict
from tests.support.adapter import AdapterProcess
from tests.support.processes import wait_until

pytestmark = pytest.mark.postgres
ONCE = ["at tool", "at answer"]


@pytest.fixture(scope="module")
def graph_url(tmp_path_factory):
    with errands.server(tmp_path_factory.mktemp("langgraph")) as server:
        yield server.url


@pytest.fixture
def replicas(postgres, graph_url, tmp_path):
    config = errands.config_text(postgres.new_database(), graph_url)
    with AdapterProcess(config, tmp_path) as first, AdapterProcess(config, tmp_path) as second:
        yield first, second
    assert '"level":"error"' not in (first.output() + second.output()).replace(" ", "")


def test_sigterm_hands_a_turn_to_the_other_replica_where_its_stream_goes_on(replicas, tmp_path):
    first, second = replicas
    turn = Errand(tmp_path, "tool").start(first)
    turn.reach("at answer")

    assert first.stop() == 0

    *seen, moved = turn.events()
    turn.open("answer")
    assert moved["code"] == "turn_moved"
    assert words(strict.check_stream(seen + turn.resumed(second, seen[-1]["sequence_number"]))) == WHOLE
    assert ([line["after"] for line in second.log_lines("turn_taken_over")], turn.ledger) == (
        ["handover"],
        ONCE,
    )


def test_after_a_kill_a_cancel_and_a_delete_wait_for_the_takeover_and_a_third_turn_ends(replicas, tmp_path):
    first, second = replicas
    cancelled, deleted, left = turns = [Errand(tmp_path).start(first) for _ in range(3)]
    for turn in turns:
        turn.reach("at tool")

    first.kill()

    with second.http() as http:
        assert http.post(f"/responses/{cancelled.id}/cancel").json()["status"] == "cancelled"
        assert http.delete(f"/responses/{deleted.id}").json()["deleted"]
    cancelled.reach("stopped")
    deleted.reach("stopped")
    left.open("tool", "answer")
    assert (words(left.ended(second)), left.ledger) == (WHOLE, ONCE)


def test_a_replica_that_wakes_from_a_freeze_leaves_its_runs_alone(replicas, tmp_path):
    first, second = replicas
    running, approved = Errand(tmp_path).start(first), Errand(tmp_path, "ask", "tool").start(first)
    request = approved.ended(first)["output"][-1]
    yes = {"type": "mcp_approval_response", "approval_request_id": request["id"], "approve": True}
    approved.start(first, [yes | {"reason": "Be quick"}]).reach("at answer")

    os.kill(first.pid, signal.SIGSTOP)
    try:
        wait_until(lambda: len(second.log_lines("turn_taken_over")) == 2, 60)
        approved.open("answer")
        approved.reach("at later")
    finally:
        os.kill(first.pid, signal.SIGCONT)

    assert [turn.events()[-1]["code"] for turn in (running, approved)] == ["turn_moved"] * 2
    for turn in (running, approved):
        turn.open("tool", "answer", "later")
    assert (words(running.ended(first)), running.ledger) == (WHOLE, ONCE)
    assert (approved.ended(first)["status"], approved.ledger) == ("completed", [*ONCE, "at later"])
    assert first.http().get("/usage").json()["total_tokens"] == 36 + 18 + 36
