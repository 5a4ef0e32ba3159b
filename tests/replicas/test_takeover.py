"""A real LangGraph run passes from one replica to another."""

import contextlib
import time

import pytest

from adapter.store.queries.leases import LEASE_SECONDS
from tests.recovery import errands
from tests.recovery.errands import WHOLE, Errand, words
from tests.support import strict
from tests.support.adapter import AdapterProcess
from tests.support.processes import frozen, wait_until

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


def approved_with_words(replica, folder):
    """A turn in the first of its two runs: the resume, which the approval's reason is to follow."""
    turn = Errand(folder, "ask", "tool").start(replica)
    turn.approve(replica, "Be quick").reach("at answer")
    return turn


def test_a_replica_that_wakes_from_a_freeze_leaves_its_runs_alone(replicas, tmp_path):
    first, second = replicas
    running, approved = Errand(tmp_path).start(first), approved_with_words(first, tmp_path)

    with frozen(first.pid):
        wait_until(lambda: len(second.log_lines("turn_taken_over")) == 2, 60)
        approved.open("answer")
        approved.reach("at later")

    assert [turn.events()[-1]["code"] for turn in (running, approved)] == ["turn_moved"] * 2
    for turn in (running, approved):
        turn.open("tool", "answer", "later")
    assert (words(running.ended(first)), running.ledger) == (WHOLE, ONCE)
    assert (approved.ended(first)["status"], approved.ledger) == ("completed", [*ONCE, "at later"])
    assert first.http().get("/usage").json()["total_tokens"] == 36 + 18 + 36


@pytest.fixture
def replica(postgres, graph_url, tmp_path):
    """Starts a replica, which may reach their one database through a cable."""
    url = postgres.new_database()
    with contextlib.ExitStack() as stack:

        def start(cable=None, **tables):
            config = errands.config_text(cable.reroute(url) if cable else url, graph_url, **tables)
            return stack.enter_context(AdapterProcess(config, tmp_path))

        yield start


def test_a_replica_that_wakes_with_no_store_neither_stops_nor_repeats_a_second_run(replica, cable, tmp_path):
    first, second = replica(cable), replica()
    turn = approved_with_words(first, tmp_path)

    with cable.silent():
        with frozen(first.pid):
            wait_until(lambda: second.log_lines("turn_taken_over"), 60)
            turn.open("answer")
            turn.reach("at later")
        assert turn.events()[-1]["code"] == "turn_moved"

    turn.open("later")
    assert (turn.ended(second)["status"], turn.ledger) == ("completed", [*ONCE, "at later"])


def test_a_replica_that_is_cut_off_does_not_stop_a_run_for_a_fault_of_its_own(replica, cable, tmp_path):
    first, second = replica(cable, limits={"turn_seconds": LEASE_SECONDS + 6}), replica()
    turn = Errand(tmp_path).start(first)
    turn.reach("at tool")

    with cable.silent():
        assert turn.events()[-1]["code"] == "turn_moved"
        wait_until(lambda: second.log_lines("turn_taken_over"), 60)

    turn.open("tool", "answer")
    assert (words(turn.ended(second)), turn.ledger) == (WHOLE, ONCE)


def test_in_a_long_outage_a_cancel_stops_its_run_and_a_second_run_waits_for_the_store(
    replica, cable, graph_url, tmp_path
):
    agent = {"engine": "langgraph", "url": graph_url, "show": ["tools"], "cancel_on_disconnect": True}
    only = replica(cable, agents={"a": agent})
    cancelled, approved = Errand(tmp_path).start(only), approved_with_words(only, tmp_path)

    with cable.silent():
        time.sleep(LEASE_SECONDS)
        approved.open("answer", "later")
        cancelled.leave()
        cancelled.reach("stopped")
        assert (approved.events()[-1]["code"], approved.ledger) == ("turn_moved", ONCE)

    assert words(approved.ended(only)) == ["fetch: fetched", "One two three.\n\nYou said: Be quick"]
    assert approved.ledger == [*ONCE, "at later"]
