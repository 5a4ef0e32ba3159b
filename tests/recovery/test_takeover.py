"""`kill -9` in the middle of a real LangGraph run, and a restart on SQLite."""

import contextlib
import sqlite3
import threading

import httpx
import pytest

from tests.recovery import errands
from tests.recovery.errands import WHOLE, Errand, words
from tests.support import strict
from tests.support.adapter import AdapterProcess
from tests.support.gate import Gate
from tests.support.processes import wait_until
from tests.support.stream_relay import StreamRelay

pytestmark = pytest.mark.engines
ONCE = ["at tool", "at answer"]


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    with errands.server(tmp_path_factory.mktemp("langgraph")) as server, StreamRelay(server.url) as running:
        yield running


@pytest.fixture
def process(relay, tmp_path):
    relay.reset()
    with AdapterProcess(errands.config_text(f"sqlite:///{tmp_path}/a.db", relay.url), tmp_path) as running:
        yield running
    assert '"level":"error"' not in running.output().replace(" ", "")


def flushed(tmp_path, entries):
    """How many running turns have stored so many entries."""
    with contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as store:
        return store.execute("SELECT count(*) FROM running WHERE flushed >= ?", [entries]).fetchone()[0]


def forget_flushes(tmp_path):
    """Leaves the store as if the kill had come before the turn's first flush."""
    with contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as store, store:
        store.execute("DELETE FROM journal_chunks")
        unflushed = (
            "json_remove(CAST(state AS text), '$.bookmark', '$.heard', '$.reached', '$.backend', '$.memo')"
        )
        store.execute(f"UPDATE running SET flushed = 0, state = CAST({unflushed} AS blob)")


@pytest.mark.parametrize("forgotten", [0, 3, 1000])
def test_runs_that_are_under_way_or_over_end_whole_whatever_events_are_left(
    process, relay, tmp_path, forgotten
):
    in_tool, in_answer, over = Errand(tmp_path), Errand(tmp_path, "tool"), Errand(tmp_path, "tool")
    turns = [each.start(process) for each in (in_tool, in_answer, over)]
    wait_until(lambda: words(in_tool.read(process))[1:] and words(over.read(process))[2:], 60)
    in_answer.reach("at answer")
    wait_until(lambda: flushed(tmp_path, 3) == 3)

    process.kill()
    over.open("answer")
    relay.forgotten = forgotten
    process.start()

    assert words(over.ended(process)) == WHOLE
    assert in_tool.read(process)["status"] == "in_progress"
    for turn in turns:
        turn.open("tool", "answer", "later")
        response = turn.ended(process)
        assert (response["status"], words(response), turn.ledger) == ("completed", WHOLE, ONCE)
        assert response["usage"]["total_tokens"] == 36
        assert words(strict.check_stream(turn.resumed(process, -1))) == WHOLE
    assert words(over.start(process, "Thanks").ended(process)) == ["You said: Thanks"]
    assert not any(line.get("reseed") for line in process.log_lines("turn"))
    wait_until(lambda: len(process.log_lines("turn")) == 4)
    for line in process.log_lines("turn"):
        path = f"/threads/{line['engine_session_id']}/runs/{line['engine_run_id']}"
        run = httpx.get(relay.url + path, trust_env=False).json()
        assert run["metadata"]["adapter_response_id"] == line["response_id"]


def test_a_run_of_which_nothing_was_stored_is_found_on_its_backend(relay, tmp_path):
    relay.reset()
    with errands.server(tmp_path / "second") as second:
        config = errands.config_text(f"sqlite:///{tmp_path}/a.db", [relay.url, second.url])
        with AdapterProcess(config, tmp_path) as process:
            turns = [Errand(tmp_path, "tool").start(process) for _ in range(4)]
            for turn in turns:
                turn.reach("at answer")
            process.kill()
            forget_flushes(tmp_path)
            process.start()
            for turn in turns:
                turn.open("answer")
                assert (words(turn.ended(process)), turn.ledger) == (WHOLE, ONCE)
            assert len({line["backend"] for line in process.log_lines("turn")}) == 2


def test_a_stream_is_resumed_from_what_was_stored_and_refused_from_beyond_it(process, tmp_path):
    turn = Errand(tmp_path).start(process)
    wait_until(lambda: flushed(tmp_path, 3), 60)
    process.kill()
    seen = turn.events()
    last = seen[-1]["sequence_number"]
    process.start()

    [lost] = turn.resumed(process, last + 1)

    assert (lost["code"], lost["sequence_number"]) == ("events_lost", last + 2)
    turn.open("tool", "answer")
    assert words(strict.check_stream(seen + turn.resumed(process, last))) == WHOLE
    assert [event["code"] for event in turn.resumed(process, last + 3)] == ["events_lost"]


def test_a_cancel_stops_the_run_of_a_turn_that_was_taken_over(process, tmp_path):
    turn = Errand(tmp_path).start(process)
    turn.reach("at tool")
    process.kill()
    forget_flushes(tmp_path)
    process.start()

    assert process.http().post(f"/responses/{turn.id}/cancel").json()["status"] == "cancelled"

    turn.reach("stopped")


@pytest.mark.parametrize("forgotten", [0, 1000])
@pytest.mark.parametrize("killed_at", ["at answer", "at later"])
def test_an_approval_with_a_reason_takes_two_runs_and_each_happens_once(
    process, relay, tmp_path, killed_at, forgotten
):
    turn = Errand(tmp_path, "ask", "tool", *["answer"][: killed_at == "at later"]).start(process)
    turn.approve(process, "Be quick").reach(killed_at)

    process.kill()
    relay.forgotten = forgotten
    process.start()
    turn.open("answer", "later")

    assert words(turn.ended(process)) == ["fetch: fetched", "One two three.\n\nYou said: Be quick"]
    assert turn.ledger == [*ONCE, "at later"]


def regenerable(process, tmp_path):
    """A conversation of two turns, and the id of the first."""
    turn = Errand(tmp_path, "tool", "answer", "later").start(process)
    first = turn.ended(process)["id"]
    turn.start(process, "More").ended(process)
    return turn, first


def said_in_fork(relay):
    """The kind and the text of each message of the server's newest thread, from the tool's result on."""
    query = {"sort_by": "created_at", "sort_order": "desc", "limit": 1}
    [thread] = httpx.post(f"{relay.url}/threads/search", json=query, trust_env=False).json()
    assert "forked_from" in thread["metadata"]
    return [(each["type"], each["content"]) for each in thread["values"]["messages"][2:]]


FORKED = [("tool", "fetched"), ("ai", "One two three."), ("human", "Other"), ("ai", "You said: Other")]


@pytest.mark.parametrize("is_flushed", [True, False])
def test_a_fork_that_is_taken_over_in_its_run_keeps_the_copied_state(process, relay, tmp_path, is_flushed):
    turn, turn.id = regenerable(process, tmp_path)
    (turn.folder / "later").unlink()
    turn.start(process, "Other")
    wait_until(lambda: turn.ledger.count("at later") == 2, 60)

    process.kill()
    if not is_flushed:
        forget_flushes(tmp_path)
    process.start()
    turn.open("later")

    assert words(turn.ended(process)) == ["You said: Other"]
    turn.start(process, "Last").ended(process)
    assert said_in_fork(relay) == [*FORKED, ("human", "Last"), ("ai", "You said: Last")]
    assert turn.ledger == [*ONCE, *["at later"] * 3]


def test_a_fork_that_is_killed_as_it_copies_runs_nothing_and_its_next_turn_has_the_state(relay, tmp_path):
    relay.reset()
    with Gate(relay.url) as gate:
        config = errands.config_text(f"sqlite:///{tmp_path}/a.db", gate.url)
        with AdapterProcess(config, tmp_path) as process:
            turn, turn.id = regenerable(process, tmp_path)
            opened, killed = threading.Event(), threading.Event()
            gate.before["POST .*/state"] = lambda: (opened.wait(60), process.kill(), killed.set())
            turn.start(process, "Other")
            opened.set()
            assert killed.wait(60)
            process.start()

            assert (turn.ended(process)["status"], turn.ledger) == ("failed", [*ONCE, "at later"])
            turn.start(process, "Other").ended(process)

    assert said_in_fork(relay) == FORKED


def test_a_turn_that_never_reached_the_engine_fails_and_is_not_run(process, relay, tmp_path):
    turn = Errand(tmp_path).start(process)
    turn.reach("at tool")
    process.kill()
    forget_flushes(tmp_path)
    [thread, *_] = httpx.post(f"{relay.url}/threads/search", json={"status": "busy"}, trust_env=False).json()
    turn.open("tool", "answer")
    turn.reach("at answer")
    wait_until(lambda: httpx.get(f"{relay.url}/threads/{thread['thread_id']}").json()["status"] == "idle")
    httpx.delete(f"{relay.url}/threads/{thread['thread_id']}", trust_env=False).raise_for_status()
    process.start()

    assert turn.ended(process)["status"] == "failed"
    assert (turn.resumed(process, -1)[-2]["code"], turn.ledger) == ("turn_interrupted", ONCE)


@pytest.mark.parametrize("breaks", [{}, {"has_ids": False}, {"has_ids": False, "forgotten": 2}])
def test_a_stream_that_a_proxy_keeps_cutting_gives_each_word_once(process, relay, tmp_path, breaks):
    vars(relay).update(events_per_stream=3, **breaks)
    turn = Errand(tmp_path, "tool").start(process)
    turn.reach("at answer")
    turn.open("answer")

    assert (words(strict.check_stream(turn.events())), turn.ledger) == (WHOLE, ONCE)
    assert relay.joins


def test_a_run_that_no_worker_takes_is_given_up_and_never_starts(tmp_path):
    with errands.server(tmp_path / "busy", jobs=1) as server:
        patient = errands.config_text(f"sqlite:///{tmp_path}/a.db", server.url)
        hasty = errands.config_text(f"sqlite:///{tmp_path}/b.db", server.url, limits={"silence_seconds": 6})
        with AdapterProcess(patient, tmp_path) as first, AdapterProcess(hasty, tmp_path) as second:
            holder = Errand(tmp_path).start(first)
            holder.reach("at tool")

            queued = Errand(tmp_path).start(second)

            assert queued.events()[-2]["code"] == "upstream_timeout"
            metrics = f"{server.url}/metrics?format=json"
            wait_until(lambda: httpx.get(metrics, trust_env=False).json()["queue"]["n_pending"] == 0)
            holder.open("tool", "answer", "later")
            holder.ended(first)
            assert words(holder.start(first, "More").ended(first)) == ["You said: More"]
            assert queued.ledger == []
